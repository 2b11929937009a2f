"""Dialects that the clouds serve under paths and envelopes of their own."""

from toolrein.dialects.base import Dialect

CLOUD_DIALECTS: tuple[Dialect, ...] = ()
