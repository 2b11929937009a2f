"""Metrics, spans, logs and decision lines, all derived from records that are already redacted.

A request pays only for counting and for appending to bounded queues. Formatting and I/O happen on
background threads, so a slow collector or terminal loses telemetry and never delays traffic.
"""

from toolrein.telemetry.telemetry import Telemetry

__all__ = ["Telemetry"]
