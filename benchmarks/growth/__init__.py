"""What grows with the log, the history or a call: `python -m benchmarks.growth`."""
