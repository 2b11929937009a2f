"""The mock provider as each cloud serves it. It checks signatures and tokens, and frames Bedrock's streams."""

import base64
import hashlib
import hmac
import json
import re
import struct
from dataclasses import replace
from urllib.parse import parse_qs, quote, unquote
from zlib import crc32

from support.provider import Provider
from support.script import raw_json

AWS = {
    "AWS_ACCESS_KEY_ID": "AKIDOURS",
    "AWS_SECRET_ACCESS_KEY": "our-dummy-secret",
    "AWS_SESSION_TOKEN": "our-dummy-session-token",
    "AWS_EC2_METADATA_DISABLED": "true",
}
AZURE_KEY = "our-dummy-azure-key"
ENTRA_TOKEN = "our-dummy-entra-token"
CLIENT_TOKEN = "a-token-of-the-client"
INVOKE = re.compile(r"/model/([^/]+)/invoke(-with-response-stream)?")
RAW_PREDICT = re.compile(r"/v1/projects/.*/anthropic/models/([^/:]+):\w+")
SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=AKIDOURS/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


def frame(payload, kind="event", name="chunk"):
    headers = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    head = "".join(
        f"{chr(len(key))}{key}\7\0{chr(len(value))}{value}" for key, value in headers.items()
    ).encode()
    data = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(head) + len(data), len(head))
    whole = start + struct.pack(">I", crc32(start)) + head + data
    return whole + struct.pack(">I", crc32(whole))


def is_signed(request):
    """SigV4 from its specification, so that botocore does not check itself."""
    found = SIGNATURE.fullmatch(request.headers.get("authorization", ""))
    if not found or not found[1].endswith("/us-east-1/bedrock/aws4_request"):
        return False
    scope, names, signature = found.groups()
    path, _, query = request.path.partition("?")
    headers = "".join(f"{name}:{','.join(request.headers.getall(name))}\n" for name in names.split(";"))
    lines = [request.method, quote(path), query, headers, names, hashlib.sha256(request.body).hexdigest()]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = b"AWS4" + AWS["AWS_SECRET_ACCESS_KEY"].encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature and request.headers.getall("x-amz-security-token") == [
        AWS["AWS_SESSION_TOKEN"]
    ]


class Cloud(Provider):
    """A request to Claude is recorded as Anthropic would get it, and `written` has each one's real path."""

    def __init__(self):
        super().__init__()
        self.google_tokens = []
        self.token_seconds = 3600

    def reset(self):
        super().reset()
        self.written = []
        self.edit_frames = lambda frames: frames

    def _answer(self, request):
        path = request.path.partition("?")[0]
        if path == "/token":
            self.requests.pop()
            assert parse_qs(request.body.decode())["assertion"]
            self.google_tokens.append(f"ya29.dummy-token-{len(self.google_tokens)}")
            return raw_json({"access_token": self.google_tokens[-1], "expires_in": self.token_seconds})
        self.written.append(request.path)
        if not self._is_authorized(request, path):
            request.problem = "the credential is wrong"
            return raw_json({"message": request.problem}, status=403)
        found = INVOKE.fullmatch(path) or RAW_PREDICT.fullmatch(path)
        if not found or "embed" in path:
            return super()._answer(request)
        counts, is_invoke = found[1] == "count-tokens", found.re is INVOKE
        body = request.json
        if ("model" in body) != counts or "anthropic_version" not in body or (is_invoke and "stream" in body):
            request.problem = "the body is not in this cloud's form"
            return raw_json({"message": request.problem}, status=400)
        request.path = "/v1/messages/count_tokens" if counts else "/v1/messages"
        request.json = {"model": unquote(found[1]), "stream": is_invoke and bool(found[2])} | body
        answer = super()._answer(request)
        if not is_invoke or answer.headers["content-type"] != "text/event-stream":
            return answer
        events = [part.partition(b"data: ")[2].strip() for part in answer.parts if b"event: ping" not in part]
        frames = self.edit_frames(
            [frame({"bytes": base64.b64encode(each).decode(), "p": "abc"}) for each in events]
        )
        return replace(answer, parts=frames, headers={"content-type": "application/vnd.amazon.eventstream"})

    def _is_authorized(self, request, path):
        tokens = [each.removeprefix("Bearer ") for each in request.headers.getall("authorization", [])]
        if tokens == [CLIENT_TOKEN]:
            return True
        if path.startswith("/model/"):
            return is_signed(request)
        if "/projects/" in path:
            return bool(tokens) and tokens == self.google_tokens[-1:]
        if path.startswith(("/openai/", "/anthropic/")):
            return [*tokens, *request.headers.getall("api-key", [])] in ([AZURE_KEY], [ENTRA_TOKEN])
        return True
