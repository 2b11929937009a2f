"""On a proxy's PYTHONPATH, this has it send keep-alives a hundred times as often."""

from toolrein.transport import downstream

downstream.KEEP_ALIVE_SECONDS /= 100
