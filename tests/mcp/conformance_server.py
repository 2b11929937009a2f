"""A server with the tools, prompts and resources that the official conformance suite asks for by name."""

import sys
import warnings
from pathlib import Path

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import PromptsListChanged, ToolsListChanged

from mcp import types

warnings.simplefilter("ignore")  # the SDK deprecates logging and sampling, which the older revision has

BUS = InMemorySubscriptionBus()
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}
ROOTS = {"method": "roots/list", "params": {}}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def schema(**properties):
    return {"type": "object", "properties": properties}


def form(field, kind=TEXT):
    wanted = schema(**{field: kind}) | {"required": [field]}
    return {"method": "elicitation/create", "params": {"message": f"{field}?", "requestedSchema": wanted}}


def sample(prompt):
    messages = [{"role": "user", "content": text(prompt)}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 50}}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


CONTENTS = {
    "test_simple_text": [text("Plain.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Mixed."), IMAGE, embedded("test://mixed")],
}
FORMS = {
    "test_elicitation": schema(username=TEXT, email=TEXT),
    "test_elicitation_sep1034_defaults": schema(
        name=TEXT | {"default": "John Doe"},
        age={"type": "integer", "default": 30},
        score=NUMBER | {"default": 95.5},
        status=TEXT | {"enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": schema(
        untitledSingle=TEXT | {"enum": ["option1", "option2", "option3"]},
        titledSingle=TEXT | {"oneOf": titled("value1", "value2")},
        legacyEnum=TEXT | {"enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": TEXT | {"enum": ["option1", "option2"]}},
        titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2")}},
    ),
}
# For each tool that answers `input_required`, what it asks for in each round.
ROUNDS = {
    f"test_input_required_result_{name}": rounds
    for name, rounds in {
        "elicitation": [{"user_name": form("name")}],
        "sampling": [{"capital_question": sample("Name a capital.")}],
        "list_roots": [{"client_roots": ROOTS}],
        "request_state": [{"confirm": form("ok", {"type": "boolean"})}],
        "tampered_state": [{"confirm": form("ok", {"type": "boolean"})}],
        "multiple_inputs": [{"user_name": form("name"), "greeting": sample("Greet."), "client_roots": ROOTS}],
        "multi_round": [{"step1": form("name")}, {"step2": form("color")}],
        "capabilities": [{"greeting": sample("Greet.")}],
    }.items()
} | {"test_streaming_elicitation": [{"user_name": form("name")}]}
SCHEMAS = {
    "test_sampling": schema(prompt=TEXT),
    "test_elicitation": schema(message=TEXT),
    "test_header": schema(region=TEXT | {"x-mcp-header": "Region"}),
    "json_schema_2020_12_tool": schema(name=TEXT, address={"$ref": "#/$defs/address"}, phone=TEXT, email=TEXT)
    | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": schema(city=TEXT) | {"$anchor": "addressDef"}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["name"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}
OTHERS = "error_handling tool_with_logging tool_with_progress logging_tool missing_capability reconnection"
OTHERS += " trigger_tool_change trigger_prompt_change"
TOOLS = list(dict.fromkeys([*CONTENTS, *FORMS, *ROUNDS, *SCHEMAS, *(f"test_{n}" for n in OTHERS.split())]))
# The scenarios of the tasks extension call these. This server has no tasks, and answers them at once.
TOOLS += ["greet", "slow_compute", "failing_job", "protocol_error_job", "confirm_delete", "multi_input"]
TOOLS += ["test_tool_with_task"]
PROMPTS = ["test_simple_prompt", "test_input_required_result_prompt"]
PROMPTS += [f"test_prompt_with_{name}" for name in ("arguments", "embedded_resource", "image")]


def next_round(rounds, params):
    """None once every round has its answers."""
    states = [f"round-{n}" for n in range(len(rounds))]
    if params.request_state not in (None, *states):
        raise MCPError(types.INVALID_PARAMS, "Not a state of this server.")
    n = states.index(params.request_state or states[0])
    n += rounds[n].keys() <= (params.input_responses or {}).keys()
    if n == len(rounds):
        return None
    return types.InputRequiredResult.model_validate({"inputRequests": rounds[n], "requestState": states[n]})


async def call_tool(ctx, params):
    name, session, related = params.name, ctx.session, {"related_request_id": ctx.request_id}
    if name in ROUNDS and (more := next_round(ROUNDS[name], params)):
        return more
    if name in FORMS:
        await session.elicit_form("Fill this in.", FORMS[name], **related)
    elif name == "test_sampling":
        asked = types.SamplingMessage(role="user", content=types.TextContent(text=params.arguments["prompt"]))
        await session.create_message([asked], max_tokens=100, **related)
    elif name == "test_missing_capability":
        raise MCPError(-32021, "It needs sampling.", {"requiredCapabilities": {"sampling": {}}})
    elif name.startswith("test_trigger_"):
        await BUS.publish(ToolsListChanged() if "tool" in name else PromptsListChanged())
    elif name in ("test_tool_with_logging", "test_logging_tool", "test_tool_with_progress"):
        for step in (0, 50, 100):
            if "logging" in name:
                await session.send_log_message("info", f"At {step}.", **related)
            await session.report_progress(step, 100)
            await anyio.sleep(0.05)
    content = CONTENTS.get(name, [text("Done: state-ok.")])
    return types.CallToolResult.model_validate({"content": content, "isError": name == "test_error_handling"})


async def get_prompt(ctx, params):
    if "input_required" in params.name and (more := next_round([{"user_context": form("context")}], params)):
        return more
    given = params.arguments or {}
    content = IMAGE if "image" in params.name else text(f"Given: {given}")
    content = embedded(given["resourceUri"]) if "resourceUri" in given else content
    return types.GetPromptResult.model_validate({"messages": [{"role": "user", "content": content}]})


async def read_resource(ctx, params):
    uri = str(params.uri)
    if not uri.startswith(("test://static-", "test://template/")):
        raise MCPError(types.INVALID_PARAMS, "No such resource.", {"uri": uri})
    body = {"mimeType": "image/png", "blob": IMAGE["data"]} if "binary" in uri else {"text": uri}
    return types.ReadResourceResult.model_validate(
        {"contents": [{"uri": uri, "mimeType": "text/plain"} | body]}
    )


def always(kind, **fields):
    async def answer(ctx, params):
        return kind.model_validate(fields)

    return answer


def described(names, **more):
    return [{"name": name, "description": name} | {k: v(name) for k, v in more.items()} for name in names]


SERVER = Server(
    "conformance",
    version="1",
    on_call_tool=call_tool,
    on_get_prompt=get_prompt,
    on_read_resource=read_resource,
    on_list_tools=always(
        types.ListToolsResult, tools=described(TOOLS, inputSchema=lambda n: SCHEMAS.get(n, schema()))
    ),
    on_list_prompts=always(types.ListPromptsResult, prompts=described(PROMPTS)),
    on_list_resources=always(
        types.ListResourcesResult,
        resources=described(["static-text", "static-binary"], uri="test://{}".format),
    ),
    on_list_resource_templates=always(
        types.ListResourceTemplatesResult,
        resourceTemplates=described(["template"], uriTemplate="test://{}/{{id}}/data".format),
    ),
    on_completion=always(types.CompleteResult, completion={"values": ["paris"]}),
    on_subscribe_resource=always(types.EmptyResult),
    on_unsubscribe_resource=always(types.EmptyResult),
    on_set_logging_level=always(types.EmptyResult),
    on_subscriptions_listen=ListenHandler(BUS),
)


async def serve_stdio():
    async with stdio_server() as streams:
        await SERVER.run(*streams, SERVER.create_initialization_options())


if __name__ == "__main__":
    if "--http" in sys.argv:
        sys.path.insert(0, str(Path(__file__).parents[1]))
        from support.mcp_server import serve_http

        serve_http(SERVER.streamable_http_app())
    else:
        anyio.run(serve_stdio)
