"""Has Feishu's SDK check a callback, our answer to it and our requests, given as JSON on stdin.

Importing lark_oapi loads thousands of modules, so this runs as a process of its own.
"""

import json
import sys

from lark_oapi import JSON, EventDispatcherHandler, RawRequest
from lark_oapi.api.im.v1 import (
    CreateMessageRequest,
    CreateMessageRequestBody,
    PatchMessageRequest,
    PatchMessageRequestBody,
)
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

key, press, answer, requests = json.load(sys.stdin)


def pressed(callback):
    assert (callback.event.operator.open_id, list(callback.event.action.value)) == ("alice", ["button"])
    return P2CardActionTriggerResponse(answer)


handler = EventDispatcherHandler.builder(key, "verification").register_p2_card_action_trigger(pressed).build()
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
