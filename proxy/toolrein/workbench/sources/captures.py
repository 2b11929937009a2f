"""Reads the POST requests, with their responses, from a HAR file or a mitmproxy flow file."""

import base64
import io
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

from toolrein.core.errors import SetupError
from toolrein.workbench.sources.traffic import CapturedRequest

_TASK_HEADER = "x-toolrein-task"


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
