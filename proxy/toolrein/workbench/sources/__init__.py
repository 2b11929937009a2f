"""Tool definitions and recorded calls, read from a file of any kind that `learn` and `lint` take."""

import json
import re
from pathlib import Path

from toolrein.core import jsonio
from toolrein.core.errors import SetupError
from toolrein.workbench.sources.captures import flow_exchanges, har_exchanges
from toolrein.workbench.sources.exchanges import read_exchanges
from toolrein.workbench.sources.tools import read_tools
from toolrein.workbench.sources.traffic import RecordedCall, Recording

__all__ = ["RecordedCall", "Recording", "read_source"]

_FLOW_START = re.compile(rb"\d+:\d+:")  # a tnetstring within another
_KINDS = "Give a JSON list of tools, a request, a HAR file or a mitmproxy flow file."


def read_source(path: Path) -> Recording:
    """Read a file of any supported format, which is recognised by its content and not by its name."""
    try:
        return _read(path.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def _read(data: bytes) -> Recording:
    if _FLOW_START.match(data):
        return read_exchanges(flow_exchanges(data))
    if not data.strip():
        raise SetupError(f"it is empty. {_KINDS}")
    try:
        value = json.loads(data)  # reads UTF-8, 16 and 32, with or without a byte-order mark
        jsonio.check_depth(value)
    except UnicodeDecodeError:
        raise SetupError(f"it is not UTF-8 or UTF-16 text. {_KINDS}") from None
    except (RecursionError, jsonio.TooDeep):
        raise SetupError(f"{jsonio.TooDeep()}.") from None
    except ValueError as error:
        raise SetupError(f"it is not JSON: {error}. {_KINDS}") from None
    if isinstance(value, dict) and "log" in value:
        return read_exchanges(har_exchanges(value["log"]))
    traffic = read_tools(value)
    if not traffic.definitions:
        raise SetupError(f"it defines no tools. {_KINDS}")
    return traffic
