"""Finds secrets and personal data in text and in tool arguments, and removes them from a copy."""

from toolrein.policy.redaction.findings import EVERYTHING, SECRETS, Group, SensitiveSpan
from toolrein.policy.redaction.redactor import Redactor

__all__ = ["EVERYTHING", "SECRETS", "Group", "Redactor", "SensitiveSpan"]
