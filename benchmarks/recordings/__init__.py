"""Replays recorded traffic of real providers through the proxy: `python -m benchmarks.recordings FILE`."""
