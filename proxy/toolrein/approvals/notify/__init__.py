"""Notifies people of held calls and budgets. Only `notifier` opens a socket; the rest make values."""

from toolrein.approvals.notify.notifier import Notifier
from toolrein.approvals.notify.services import check_channels, signing_secret

SIGNING_PURPOSE = "webhooks"  # of the key that the store derives

__all__ = ["SIGNING_PURPOSE", "Notifier", "check_channels", "signing_secret"]
