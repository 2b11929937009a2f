"""Chat apps: the channels that have a bot's credentials instead of a webhook's URL, and so can have buttons."""

from toolrein.approvals.notify.feishu import FeishuApp
from toolrein.approvals.notify.services import find_endpoint
from toolrein.approvals.notify.slack import SlackApp
from toolrein.rules.approvals import Approvals, Channel

ChatApp = SlackApp | FeishuApp


def app_of(channel: Channel) -> ChatApp:
    return SlackApp(channel) if channel.kind == "slack" else FeishuApp(channel)


def check_channels(settings: Approvals) -> None:
    """Raise SetupError if the environment lacks what a channel needs."""
    for channel in settings.notify:
        if channel.is_app:
            app_of(channel)
        else:
            find_endpoint(channel, b"")
