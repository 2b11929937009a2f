"""Where Slack and Feishu report a press on a card's button. Their signatures stand in for a token."""

from urllib.parse import parse_qs

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolrein.approvals.notify import feishu, presses, slack
from toolrein.console.operations import Backend, json_response
from toolrein.core import jsonio
from toolrein.rules.approvals import Channel

_LARGEST_BODY = 1 << 18  # Slack sends the card back, escaped twice


def routes(backend: Backend) -> list[Route]:
    def channels(kind: str) -> list[Channel]:
        return [each for each in backend.policy().rules.approvals.notify if each.is_app and each.kind == kind]

    async def decide(press: presses.Press) -> str | None:
        refusal = await presses.decide(backend.store, backend.policy(), press)
        backend.decided()
        return refusal

    async def from_slack(request: Request) -> Response:
        body = await _body(request)
        apps = map(slack.SlackApp, channels("slack"))
        app = next((each for each in apps if each.has_signed(request.headers, body)), None)
        if app is None:
            raise HTTPException(
                401, "The signature is wrong or too old, or no channel has `signing_secret_env`."
            )
        try:
            press = slack.read_press(jsonio.loads(parse_qs(body.decode()).get("payload", ["{}"])[0]))
        except ValueError:
            raise HTTPException(400, "The payload is not JSON.") from None
        if press and (refusal := await decide(press)):
            return Response(background=BackgroundTask(app.tell, press, refusal))
        return Response()

    async def from_feishu(request: Request) -> Response:
        body = await _body(request)
        for app in map(feishu.FeishuApp, channels("feishu")):
            callback = app.decrypt(body)
            match callback:
                case {"type": "url_verification", "challenge": str(challenge)}:  # encrypted, but not signed
                    return json_response({"challenge": challenge})
            if callback is None or not app.has_signed(request.headers, body):
                continue
            if not (press := feishu.read_press(callback)):
                return json_response({})
            refusal = await decide(press)
            toast = {
                "type": "error" if refusal else "success",
                "content": refusal or "Your decision is recorded.",
            }
            return json_response({"toast": toast})
        # One answer for every fault, so that it tells nothing of the plaintext.
        raise HTTPException(401, "The signature is wrong, or no channel has this Encrypt Key.")

    return [
        Route("/hooks/slack", from_slack, methods=["POST"]),
        Route("/hooks/feishu", from_feishu, methods=["POST"]),
    ]


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BODY:
            raise HTTPException(413, f"The body is larger than {_LARGEST_BODY} bytes.")
    return body
