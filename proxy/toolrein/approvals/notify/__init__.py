"""Notifies people of held calls and budgets, and takes their decisions from buttons in chat.

`notifier` sends one-way messages to webhooks. `cards` keeps the cards of Slack and Feishu apps up to date.
"""

from toolrein.approvals.notify.apps import check_channels
from toolrein.approvals.notify.cards import run_chat_apps
from toolrein.approvals.notify.notifier import Notifier
from toolrein.approvals.notify.services import signing_secret

SIGNING_PURPOSE = "webhooks"  # of the key that the store derives

__all__ = ["SIGNING_PURPOSE", "Notifier", "check_channels", "run_chat_apps", "signing_secret"]
