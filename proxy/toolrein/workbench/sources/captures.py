"""Reads the model requests and replies in a HAR file or a mitmproxy flow file, as the proxy would read them."""

import base64
import io
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import unquote

from toolrein.core.conversation import Call, Tool
from toolrein.core.errors import ProxyError, SetupError
from toolrein.core.identity import DEFAULT_AGENT, Caller
from toolrein.core.risk import Risk
from toolrein.dialects.base import Address, Dialect, Reply, ReplyOptions, Request
from toolrein.dialects.registry import DIALECTS
from toolrein.dialects.sse import BOM
from toolrein.policy.arguments import Malformed, parse_arguments
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.loops import loop_state
from toolrein.policy.policy import Policy
from toolrein.policy.redaction import SECRETS
from toolrein.policy.schemas import compile_schema, read_arguments
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import Rules
from toolrein.workbench.sources.traffic import INVALID_CALLS, RecordedCall, Recording

_TASK_HEADER = "x-toolrein-task"
_TARGET = re.compile(r"(?:\w+://[^/]*)?(?:/t/(?P<task>[^/?]+))?(?P<path>[^?]*)\??(?P<query>.*)", re.DOTALL)


class CapturedRequest(NamedTuple):
    """A POST and its answer, from a capture."""

    time: float
    target: str  # a URL, or a path with its query
    task: str | None  # from the header
    request: bytes
    status: int
    response: bytes


def har_exchanges(log: Any) -> Iterator[CapturedRequest]:
    entries = log.get("entries") if isinstance(log, dict) else None
    if not isinstance(entries, list):
        raise SetupError("it looks like a HAR file, but `log.entries` is not a list.")
    for number, entry in enumerate(entries, 1):
        try:
            if entry["request"]["method"].upper() == "POST":
                yield _from_entry(entry)
        except KeyError as error:
            raise SetupError(f"HAR entry {number} has no `{error.args[0]}`.") from None
        except (TypeError, AttributeError, ValueError, OverflowError):
            raise SetupError(
                f"HAR entry {number} has a time, a header or a body that is not valid."
            ) from None


def _from_entry(entry: dict[str, Any]) -> CapturedRequest:
    request, response = entry["request"], entry.get("response") or {}
    started = datetime.fromisoformat(entry["startedDateTime"])
    headers = {header["name"].lower(): header["value"] for header in request.get("headers") or ()}
    return CapturedRequest(
        time=started.replace(tzinfo=started.tzinfo or UTC).timestamp() + float(entry.get("time") or 0) / 1000,
        target=str(request["url"]),
        task=str(headers.get(_TASK_HEADER, "")),
        request=_body(request.get("postData") or {}),
        status=int(response.get("status") or 0),
        response=_body(response.get("content") or {}),
    )


def _body(holder: dict[str, Any]) -> bytes:
    text: str = holder.get("text") or ""
    if str(holder.get("encoding")).lower() == "base64":
        return base64.b64decode(text)
    return text.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape


def flow_exchanges(data: bytes) -> Iterator[CapturedRequest]:
    if find_spec("mitmproxy") is None:
        raise SetupError(
            "it is a mitmproxy flow file, and mitmproxy needs Python 3.12 or newer. Install toolrein "
            "on that, or convert the file: mitmdump -nr FILE --set hardump=traffic.har"
        )
    from mitmproxy.http import HTTPFlow
    from mitmproxy.io import FlowReader

    try:
        flows = list(FlowReader(io.BytesIO(data)).stream())
    except Exception:  # on a damaged file the reader raises errors of many kinds
        raise SetupError("this flow file is damaged, cut short, or from a newer mitmproxy.") from None
    for flow in flows:
        if isinstance(flow, HTTPFlow) and flow.request.method == "POST":
            request, response = flow.request, flow.response
            yield CapturedRequest(
                time=(response.timestamp_end if response else None) or request.timestamp_start,
                target=request.path,
                task=request.headers.get(_TASK_HEADER),
                request=request.get_content(strict=False) or b"",
                status=response.status_code if response else 0,
                response=(response.get_content(strict=False) if response else None) or b"",
            )


def read_exchanges(exchanges: Iterable[CapturedRequest]) -> Recording:
    traffic, no_rules = Recording(recorded=True), Policy(RuleSet(Rules(), ""))
    for exchange in exchanges:
        target = _TARGET.match(exchange.target)
        if not target or not (found := _route(unquote(target["path"]))):
            continue
        dialect, path = found
        try:
            request = dialect.read(exchange.request.removeprefix(BOM), Address(path, target["query"]))
        except ProxyError:
            traffic.left_out["requests whose body is missing or cannot be read"] += 1
            continue
        task = unquote(target["task"] or exchange.task or "").strip() or None
        traffic.requests += 1
        traffic.callers.add((DEFAULT_AGENT, task))
        traffic.offers.add(frozenset(tool.name for tool in request.tools))
        traffic.shown.setdefault((DEFAULT_AGENT, task), set()).update(tool.name for tool in request.tools)
        for tool in request.tools:
            traffic.define(tool)
        if not (reply := _reply(request, exchange)):
            traffic.left_out["replies that are missing, failed or cut short"] += 1
            continue
        offered = {tool.name: tool for tool in request.tools}
        caller = Caller(DEFAULT_AGENT, "", None, None, Risk.CRITICAL)
        failures = loop_state(no_rules, caller, request.history, {}).failures
        for call in (call for choice in reply.calls() for call in choice):
            if (arguments := _arguments(call, offered.get(call.name))) is None:
                traffic.left_out[INVALID_CALLS] += 1
                continue
            clean, _ = no_rules.redactor.value(arguments, groups=SECRETS)
            again = fingerprint(call.name, arguments) in failures
            traffic.calls.append(
                RecordedCall(call.name, clean, exchange.time, task=task, repeats_failure=again)
            )
        for call in reply.hosted_calls():
            traffic.calls.append(RecordedCall(call.name, {}, exchange.time, task=task, hosted=True))
    if not traffic.requests:
        raise SetupError("it holds no readable request to a model. Was it saved with the requests' bodies?")
    return traffic


def _route(path: str) -> tuple[Dialect, str] | None:
    """Gateways and clouds put a prefix of their own before a route, or in place of its version."""
    segments = [segment for segment in path.split("/") if segment]
    for length in (1, 2):
        ending = "/v1/" + "/".join(segments[-length:])
        for dialect in DIALECTS:
            if dialect.route(ending) == "generate":
                return dialect, ending
    return None


def _reply(request: Request, exchange: CapturedRequest) -> Reply | None:
    body = exchange.response.removeprefix(BOM).lstrip()
    if not body or exchange.status // 100 != 2:
        return None
    try:
        reply = request.reply(not body.startswith(b"{"), ReplyOptions())
        reply.feed(body)
        reply.close()
    except ProxyError:
        return None
    return None if reply.error_event else reply


def _arguments(call: Call, tool: Tool | None) -> dict[str, Any] | None:
    """As the guards would get them: repaired. None if the call would never get that far."""
    if tool is None or tool.hosted or tool.free_text != call.free_text:
        return None
    schema = compile_schema(tool.schema)
    try:
        if call.cut_off or call.free_text:
            return parse_arguments(call)
        arguments, _ = schema.repair(read_arguments(call.arguments)[0])
    except Malformed:
        return None
    return None if schema.problems(arguments) else arguments
