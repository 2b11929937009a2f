"""Calls: told apart from what the provider ran, read from their items, and written back cleanly."""

from dataclasses import dataclass, field

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.dialects.fields import object_of, replayable_arguments, text_of
from toolrein.dialects.responses.items import (
    BUILT_INS,
    CUSTOM,
    ENVELOPE_KEYS,
    FUNCTION,
    HOSTED,
    PAYLOAD_KEYS,
    PAYLOADS,
    Item,
    dotted,
    looks_like_call,
    payload_of,
    runner_of,
    type_of,
)
from toolrein.dialects.responses.tools import DeclaredTool, ResponsesCatalog

_X_SEARCH = "x_search"
_X_SEARCH_STEPS = ("x_keyword_search", "x_semantic_search", "x_user_search", "x_thread_fetch", "view_x_video")


@dataclass(slots=True, eq=False)
class Slot:
    """One output item of the upstream's reply, as far as it has arrived. It is a call's `native`."""

    item: Item
    is_call: bool  # one that the client would run
    done: bool = False
    arguments: str = ""
    deltas: list[str] = field(default_factory=list)
    position: int = 0  # in the upstream's output
    index: int | None = None  # in the client's output, once it is there
    listed: Item | None = None  # as the stream's last event has it, which may differ from its own last event


def call_name(item: Item, catalog: ResponsesCatalog) -> str:
    kind = type_of(item)
    if kind in (FUNCTION, CUSTOM):
        name, full_name = text_of(item.get("name")), dotted(item.get("namespace"), item.get("name"))
        # OpenAI puts a deferred or later-added function in a namespace of the function's own name.
        return name if item.get("namespace") == name and not catalog.find(full_name) else full_name
    if kind == "mcp_call":
        server = dotted("mcp", item.get("server_label"))
        member = dotted(server, item.get("name"))
        return member if catalog.find(member) else server
    # A built-in's calls have a type and a shape of their own. An item that only bears its name is not one.
    return BUILT_INS.get(kind) or HOSTED.get(kind) or (f"{kind}_item" if kind in BUILT_INS.values() else kind)


def is_x_search(item: Item, catalog: ResponsesCatalog) -> bool:
    """True for a step of the search that xAI runs itself, and may report in the shape of a custom tool's call."""
    declared = catalog.find(_X_SEARCH)
    if not declared or _X_SEARCH in catalog.hidden or not all(member.tool.hosted for member in declared):
        return False
    if type_of(item) != CUSTOM:
        return type_of(item) == "x_search_call"
    name = text_of(item.get("name"))
    is_step = name in _X_SEARCH_STEPS or text_of(item.get("call_id")).startswith("xs_call")
    return is_step and not item.get("namespace") and not catalog.find(name)


def is_for_client(item: Item, catalog: ResponsesCatalog) -> bool:
    """True if the client would run this item. The request's tools count for more than what the item claims."""
    if not looks_like_call(item) or is_x_search(item, catalog):
        return False
    kind, runner = type_of(item), runner_of(item)
    name = BUILT_INS.get(kind) or kind.removesuffix("_call")
    awaits_output = kind in (FUNCTION, CUSTOM) or (kind not in BUILT_INS and item.get("call_id"))
    if awaits_output or runner == "client" or name in catalog.hidden:
        return True
    declared = catalog.find(name)
    return not declared or not all(member.tool.hosted for member in declared)


def hosted_call(item: Item, catalog: ResponsesCatalog) -> Call | None:
    kind = type_of(item)
    if kind not in HOSTED and not looks_like_call(item):
        return None
    name = call_name(item, catalog) if kind in HOSTED or kind in BUILT_INS else kind.removesuffix("_call")
    if is_x_search(item, catalog):
        name, item = _X_SEARCH, {"arguments": item.get("input"), **item}
    if kind in BUILT_INS:
        arguments = payload_of(item)
    else:
        asked = {key: item[key] for key in ("name", "arguments", "queries", "code") if item.get(key)}
        if parsed := replayable_arguments(text_of(asked.get("arguments"))):
            asked["arguments"] = parsed
        arguments = jsonio.dump_text(object_of(item.get("action")) or asked)
    return Call(text_of(item.get("id") or item.get("call_id")), name, arguments, id_is_fixed=True)


def call_item(call: Call, catalog: ResponsesCatalog) -> Item:
    """The call in the shape that its tool was declared in, with the provider's other fields."""
    native: Item = call.native.item if isinstance(call.native, Slot) else {}
    members = [member for member in catalog.find(call.name) if member.call_type]
    alike = (m for m in members if m.call_type == native.get("type"))
    member = next(alike, members[0] if members else None)
    kind = member.call_type if member else CUSTOM if call.free_text else FUNCTION
    if kind == "video_read_call" and native.get("type") == "video_metadata_call":
        kind = "video_metadata_call"
    item = {
        key: value
        for key, value in (native if native.get("type") == kind else {}).items()
        if (key not in PAYLOAD_KEYS and key != "namespace" if kind in PAYLOADS else key in ENVELOPE_KEYS)
    }
    item |= {"type": kind, "call_id": call.id}
    is_programs = item.get("status") == "in_progress" and item.get("caller")  # OpenAI leaves such a call so
    if (kind != CUSTOM or "status" in item) and not is_programs:
        item["status"] = "completed"
    if kind in (FUNCTION, CUSTOM):
        if member and member.namespace:
            item["namespace"] = member.namespace
        elif native.get("namespace") == call.name or (not native and member and member.deferred):
            item["namespace"] = call.name  # OpenAI wants it back with the call
        name = call.name.removeprefix(f"{member.namespace}.") if member and member.namespace else call.name
        return item | {"name": name, PAYLOADS[kind]: call.arguments}
    payload = Raw(call.arguments.encode("utf-8", "backslashreplace"))
    if kind == "computer_call":
        checks = {"pending_safety_checks": item.get("pending_safety_checks") or []}
        return item | _computer_payload(payload, native, member) | checks
    return item | _built_in_payload(kind, payload)


def _computer_payload(payload: Raw, native: Item, member: DeclaredTool | None) -> Item:
    """`action` or `actions`, as the model wrote it. For a call of our own making, as the tool's type demands."""
    batch = jsonio.members(payload).get("actions", Raw(b"[]"))
    actions = jsonio.elements(batch) if bytes(batch).startswith(b"[") else []
    forms = {key for key in ("action", "actions") if native.get(key) is not None}
    if not forms and member and jsonio.loads(member.raw)["type"] != "computer":
        forms = {"action"}
    if len(forms) == 2 and actions:
        return {"action": actions[0], "actions": actions[1:]}
    return {"action": actions[0]} if "action" in forms and len(actions) == 1 else {"actions": batch}


def _built_in_payload(kind: str, payload: Raw) -> Item:
    fields = jsonio.members(payload)
    written = {PAYLOADS[kind]: payload} if kind in PAYLOADS else fields
    runs_here = {"execution": "client"} if kind.startswith(("tool_search", "video")) else {}
    return {key: value for key, value in written.items() if key not in ENVELOPE_KEYS} | runs_here
