"""On a proxy's PYTHONPATH, this gives it a backlog of three writes. It still waits 5 seconds for a locked store."""

from toolrein.enforcement import backlog

assert backlog._MOST_WRITES
backlog._MOST_WRITES = 3
