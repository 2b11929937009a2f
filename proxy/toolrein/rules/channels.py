"""Checks that each `notify` entry is a whole webhook or a whole chat app, and that presses map to one person."""

from collections.abc import Iterator

from toolrein.rules.approvals import Approvals, Channel
from toolrein.rules.diagnostics import Finding, KeyPath, warning

_APP_NEEDS = {
    "slack": ("channel", "bot_token_env"),
    "feishu": ("channel", "app_id", "app_secret_env", "encrypt_key_env"),
}
_APP_TAKES = {"slack": ("api_url", "signing_secret_env", "app_token_env"), "feishu": ("api_url",)}


def channel_errors(approvals: Approvals) -> Iterator[Finding]:
    chats = set()
    for n, channel in enumerate(approvals.notify):
        path = ("approvals", "notify", n)
        yield from _key_errors(path, channel)
        if channel.channel and (channel.kind, channel.channel) in chats:
            yield Finding((*path, "channel"), "is already listed")
        chats.add((channel.kind, channel.channel))
    for service in _APP_NEEDS:
        owners: dict[str, str] = {}
        for name, approver in (approvals.approvers or {}).items():
            if (user := getattr(approver, service)) and (first := owners.setdefault(user, name)) != name:
                yield Finding(("approvals", "approvers", name, service), f"approver {first} has the same id")


def channel_warnings(approvals: Approvals) -> Iterator[Finding]:
    approvers = (approvals.approvers or {}).values()
    for n, channel in enumerate(approvals.notify):
        if channel.is_app and not any(getattr(each, channel.kind) for each in approvers):
            message = f"no approver has a `{channel.kind}` id, so nobody can use its buttons"
            yield warning(("approvals", "notify", n), message)


def _key_errors(path: KeyPath, channel: Channel) -> Iterator[Finding]:
    given = {key for key, value in channel if value is not None} - {"kind", "details"}
    needs = _APP_NEEDS.get(channel.kind, ())
    if not channel.is_app:
        for key in sorted(given - {"url_env", "secret_env"}):
            yield Finding((*path, key), "is for an app, and `url_env` is for a webhook; remove one of them")
    elif not given.intersection(needs):
        for_app = f", or for an app {', '.join(f'`{key}`' for key in needs)}" if needs else ""
        yield Finding(path, f"needs `url_env`{for_app}")
    else:
        for key in sorted(given - {*needs, *_APP_TAKES[channel.kind]}):
            yield Finding((*path, key), f"is not for a {channel.kind} app; remove it")
        if missing := [f"`{key}`" for key in needs if key not in given]:
            yield Finding(path, f"a {channel.kind} app also needs {', '.join(missing)}")
        if channel.kind == "slack" and not (channel.signing_secret_env or channel.app_token_env):
            yield Finding(
                path, "needs `signing_secret_env` for callbacks, or `app_token_env` for Socket Mode"
            )
