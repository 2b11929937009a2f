"""Puts the parts together into a running proxy."""

from toolrein.server.assembly import Settings
from toolrein.server.lifecycle import Server, running

__all__ = ["Server", "Settings", "running"]
