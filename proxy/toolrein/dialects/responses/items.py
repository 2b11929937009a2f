"""The kinds of item: which are calls, where their arguments lie, and how each is answered."""

from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.dialects.fields import arguments_of, object_of, text_of

Item = dict[str, Any]

FUNCTION = "function_call"
CUSTOM = "custom_tool_call"
# By the type of a tool that the client may run: the type of its calls.
CALL_TYPES = {
    "function": FUNCTION,
    "custom": CUSTOM,
    "shell": "shell_call",
    "local_shell": "local_shell_call",
    "apply_patch": "apply_patch_call",
    "computer": "computer_call",
    "tool_search": "tool_search_call",
    "video_read": "video_read_call",
}
BUILT_INS = {
    "shell_call": "shell",
    "local_shell_call": "local_shell",
    "apply_patch_call": "apply_patch",
    "computer_call": "computer",
    "tool_search_call": "tool_search",
    "video_read_call": "video_read",
    "video_metadata_call": "video_read",
}
HOSTED = {
    "web_search_call": "web_search",
    "file_search_call": "file_search",
    "code_interpreter_call": "code_interpreter",
    "image_generation_call": "image_generation",
    "mcp_call": "mcp",
    "program": "programmatic_tool_calling",
    "clock_call": "clock",
    "multi_agent_call": "multi_agent",
}
PAYLOADS = {
    FUNCTION: "arguments",
    CUSTOM: "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "computer_call": "action",
    "tool_search_call": "arguments",
}
PAYLOAD_KEYS = {*PAYLOADS.values(), "actions"}
ENVELOPE_KEYS = {"type", "id", "call_id", "status", "execution", "caller", "created_by"}
_NEVER_CALLS = ("message", "reasoning", "mcp_approval_request", "mcp_list_tools")
_BLANK_SCREEN = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def type_of(item: Item) -> str:
    """A request may leave out the type of a message or a reference."""
    if kind := text_of(item.get("type")):
        return kind
    return "message" if "role" in item else "item_reference" if item.keys() <= {"id", "type"} else ""


def looks_like_call(item: Item) -> bool:
    """True if a client might run this item, unless it knew that the provider already had."""
    kind = type_of(item)
    if kind in HOSTED or kind in _NEVER_CALLS or kind.endswith("_output"):
        return False
    return kind.endswith("_call") or "call_id" in item or not PAYLOAD_KEYS.isdisjoint(item)


def runner_of(item: Item) -> str:
    """Where a built-in's tool, call or output says that it runs: "server", "client" or ""."""
    environment = text_of(object_of(item.get("environment")).get("type"))
    if environment:
        return "server" if environment.startswith("container") else "client"
    return text_of(item.get("execution"))


def dotted(namespace: object, name: object) -> str:
    return f"{namespace}.{text_of(name)}" if text_of(namespace) else text_of(name)


def payload_of(item: Item, raw: Raw | None = None) -> str:
    """A call's arguments. With `raw`, its JSON, an object is kept as it was written."""
    kind = type_of(item)
    key = PAYLOADS.get(kind)
    if kind in (FUNCTION, CUSTOM) and isinstance(item.get(key or ""), str | None):
        return text_of(item.get(key or ""))
    written = jsonio.members(raw) if raw else item
    present = {name: value for name, value in written.items() if item[name] is not None}
    if kind == "computer_call":
        return jsonio.dump_text({"actions": _actions(present)})
    if key is None:
        return jsonio.dump_text({name: value for name, value in present.items() if name not in ENVELOPE_KEYS})
    return arguments_of(present.get(key))


def _actions(fields: Item) -> Any:
    """A computer call's actions. A lone `action` becomes a list of one, so that one guard covers both forms."""
    if "action" not in fields:
        return fields.get("actions", [])
    batch = jsonio.dumps(fields.get("actions", []))
    return [fields["action"], *(jsonio.elements(batch) if batch.startswith(b"[") else [Raw(batch)])]


def parts_of(item: Item) -> list[Item]:
    content = item.get("content")
    return [object_of(part) for part in content] if isinstance(content, list) else []


def message_text(item: Item) -> str:
    if type_of(item) != "message":
        return ""
    texts = (text_of(part.get("text") or part.get("refusal")) for part in parts_of(item))
    return text_of(item.get("content")) or "".join(texts)


def user_message(text: str) -> Item:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def outputs_for(answers: list[tuple[str, str, str]]) -> list[Item]:
    """The output items for calls that did not run. Each answer is the call's type, its id and our text."""
    outputs, notes = [], []
    for kind, call_id, text in answers:
        output: Item = {"type": f"{kind}_output", "call_id": call_id, "output": text}
        if kind == "shell_call":
            output["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
        elif kind == "local_shell_call":
            output["id"] = call_id
        elif kind == "apply_patch_call":
            output["status"] = "failed"
        elif kind == "video_read_call":
            output |= {"execution": "client", "status": "incomplete"}
        elif kind == "video_metadata_call":
            output["execution"] = "client"
        elif kind == "computer_call":
            output["output"] = {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}
            notes.append(text)
        elif kind == "tool_search_call":
            output = {"type": "tool_search_output", "call_id": call_id, "execution": "client", "tools": []}
            notes.append(text)
        outputs.append(output)
    # Some types of output cannot hold text, so theirs follows as a message.
    return [*outputs, user_message("\n".join(notes))] if notes else outputs


def summarize(item: Item) -> dict[str, Any]:
    """Enough of an item to recognize it in a later request, even if the client has dropped its id."""
    encrypted = text_of(item.get("encrypted_content"))[-32:]
    return {"id": item.get("id"), "type": type_of(item), "text": message_text(item), "seal": encrypted}
