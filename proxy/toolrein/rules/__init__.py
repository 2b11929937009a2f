"""Reads YAML rule files into a validated, immutable rule set. Start at `schema.py` and `loader.py`."""
