"""Small facts about hosts and HTTP, for every part that makes requests."""

import ipaddress
import re
import urllib.request
from email.utils import parsedate_to_datetime


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def proxy_for(scheme: str, host: str) -> str | None:
    """The proxy that HTTPS_PROXY and NO_PROXY name for a host. Loopback needs none."""
    direct = is_loopback(host) or urllib.request.proxy_bypass(host)
    return None if direct else urllib.request.getproxies().get(scheme)


def retry_after(header: str, now: float) -> float:
    """The seconds that a Retry-After header asks for, or 0 if it cannot be read."""
    try:
        is_number = re.fullmatch(r"[0-9.]+", header)
        return max(float(header) if is_number else parsedate_to_datetime(header).timestamp() - now, 0)
    except (ValueError, OverflowError):
        return 0
