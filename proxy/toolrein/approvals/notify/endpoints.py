"""Each channel's address and secret, from the environment. No message here quotes either."""

import base64
import hmac
import os
from dataclasses import dataclass, field

from yarl import URL

from toolrein.core.errors import SetupError
from toolrein.rules.schema import Approvals, Channel

_SECRET_PREFIX = "whsec_"
_SHORTEST_KEY = 24  # bytes, as Standard Webhooks asks


@dataclass(frozen=True)
class Endpoint:
    url: URL = field(repr=False)
    key: bytes | None = field(repr=False)


def check_channels(settings: Approvals) -> None:
    for channel in settings.notify:
        find_endpoint(channel, b"")


def signing_secret(signing_key: bytes) -> str:
    """What a receiver verifies with, if its channel has no `secret_env`."""
    return _SECRET_PREFIX + base64.b64encode(_default_key(signing_key)).decode()


def find_endpoint(channel: Channel, signing_key: bytes) -> Endpoint:
    url = _url(channel)
    if channel.secret_env is None:
        return Endpoint(url, _default_key(signing_key) if channel.kind == "webhook" else None)
    if channel.kind == "slack":
        raise SetupError(f"{channel.at('secret_env')}: Slack's webhooks are not signed. Remove `secret_env`.")
    secret = _read(channel, "secret_env")
    return Endpoint(url, _webhook_key(channel, secret) if channel.kind == "webhook" else os.fsencode(secret))


def _default_key(signing_key: bytes) -> bytes:
    # Receivers hold this, so it must not lead back to the store's key.
    return hmac.digest(signing_key, b"toolrein webhook", "sha256")


def _url(channel: Channel) -> URL:
    text = _read(channel, "url_env")
    try:
        url = URL(text)
        if (
            url.scheme in ("http", "https")
            and url.host
            and url.port
            and text.isprintable()
            and " " not in text
        ):
            return url
    except ValueError:
        pass
    raise _unusable(channel, "url_env", "does not hold an http:// or https:// URL")


def _webhook_key(channel: Channel, secret: str) -> bytes:
    encoded = secret.removeprefix(_SECRET_PREFIX)
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise _unusable(
            channel,
            "secret_env",
            f"does not hold {_SHORTEST_KEY} or more bytes in base64. "
            f'Make a secret with: echo "{_SECRET_PREFIX}$(openssl rand -base64 32)"',
        )
    return key


def _read(channel: Channel, setting: str) -> str:
    if value := os.environ.get(getattr(channel, setting), "").strip():
        return value
    raise _unusable(channel, setting, "is not set")


def _unusable(channel: Channel, setting: str, fault: str) -> SetupError:
    what = "URL" if setting == "url_env" else "secret"
    return SetupError(
        f"{channel.at(setting)}: the {channel.kind} channel takes its {what} from "
        f"{getattr(channel, setting)}, which {fault}."
    )
