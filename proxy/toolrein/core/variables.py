"""Reads toolrein's environment variables, leaving out those that Kubernetes sets under the same names.

For a Service `toolrein`, every pod of the namespace gets `TOOLREIN_PORT=tcp://10.0.0.1:8484`, and
Docker's links do the same. That is where the Service is, and nobody's choice of a port to listen on.
"""

import os
import re

_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://\S+:\d+")


def read_variable(name: str) -> str:
    """The variable's value, or "" if it is unset or is the address of a Service."""
    value = os.environ.get(name, "")
    return "" if name.endswith("_PORT") and _SERVICE_LINK.fullmatch(value) else value
