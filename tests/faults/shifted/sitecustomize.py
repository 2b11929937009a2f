"""On a proxy's PYTHONPATH, this moves its wall clock by the seconds written in the file `$CLOCK_SHIFT`."""

import os
import time
from pathlib import Path

_time, _file = time.time, Path(os.environ["CLOCK_SHIFT"])
time.time = lambda: _time() + float(_file.read_text())
