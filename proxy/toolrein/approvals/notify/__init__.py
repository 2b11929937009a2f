"""Notifies people of held calls and budgets. Only `delivery` opens a socket; the rest make values."""

from toolrein.approvals.notify.endpoints import check_channels, signing_secret
from toolrein.approvals.notify.notifier import Notifier

SIGNING_PURPOSE = "webhooks"  # of the key that the store derives

__all__ = ["SIGNING_PURPOSE", "Notifier", "check_channels", "signing_secret"]
