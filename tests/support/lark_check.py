"""Has Feishu's SDK check a callback, our answer to it and our requests, given as JSON on stdin.

Importing all of lark_oapi loads thousands of modules. So this runs as a process of its own, which
skips the packages' `__init__` and the processors of other events.
"""
# ruff: noqa: E402

import importlib.util
import json
import pathlib
import sys
import types

root = pathlib.Path(importlib.util.find_spec("lark_oapi").origin).parent


def empty(name, folder=None):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


empty("lark_oapi", root)
for part in ("api", "api/im", "api/im/v1", "api/im/v1/model"):
    empty("lark_oapi." + part.replace("/", "."), root / part)
for file in root.glob("api/*/*/processor.py"):
    empty(".".join(file.relative_to(root.parent).with_suffix("").parts))
from lark_oapi.event.processor import IEventProcessor

for name, module in list(sys.modules.items()):
    if name.startswith("lark_oapi.api."):
        module.IEventProcessor = IEventProcessor
import __future__

handlers = types.ModuleType("lark_oapi.event.dispatcher_handler")
handlers.__package__ = "lark_oapi.event"
source = (root / "event/dispatcher_handler.py").read_text("utf-8")
exec(compile(source, "dispatcher_handler.py", "exec", __future__.annotations.compiler_flag), vars(handlers))
from lark_oapi.api.im.v1.model.create_message_request import CreateMessageRequest
from lark_oapi.api.im.v1.model.create_message_request_body import CreateMessageRequestBody
from lark_oapi.api.im.v1.model.patch_message_request import PatchMessageRequest
from lark_oapi.api.im.v1.model.patch_message_request_body import PatchMessageRequestBody
from lark_oapi.core import JSON
from lark_oapi.core.model import RawRequest

key, press, answer, requests = json.load(sys.stdin)


def pressed(callback):
    assert (callback.event.operator.open_id, list(callback.event.action.value)) == ("alice", ["button"])
    return handlers.P2CardActionTriggerResponse(answer)


handler = (
    handlers.EventDispatcherHandler.builder(key, "verification")
    .register_p2_card_action_trigger(pressed)
    .build()
)
raw = RawRequest()
raw.body, raw.headers = press["content"].encode(), press["headers"]
assert json.loads(handler.do(raw).content) == answer
assert {each[0] for each in requests} == {"POST", "PATCH"}
for method, path, query, body in requests:
    if method == "POST":
        theirs, kind = (
            CreateMessageRequest.builder().receive_id_type("chat_id").build(),
            CreateMessageRequestBody,
        )
    else:
        theirs, kind = PatchMessageRequest.builder().build(), PatchMessageRequestBody
    assert (method, query) == (theirs.http_method.name, dict(theirs.queries))
    assert path.startswith(theirs.uri.removesuffix(":message_id"))
    assert json.loads(JSON.marshal(kind(body))) == body
