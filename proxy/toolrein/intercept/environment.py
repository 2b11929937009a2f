"""The environment variables and the CA bundle that send an agent's traffic through mitmproxy."""

import os
import shlex
import socket
import ssl
from pathlib import Path

import certifi
from yarl import URL

from toolrein.core.network import is_loopback

_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")


def forget_own_proxy(host: str, port: int) -> None:
    """Unset proxy variables that point at us, or the gateway would send its own requests back to mitmproxy."""
    own_names = (host, "0.0.0.0", "::", socket.gethostname().lower())
    for name, value in list(os.environ.items()):
        if name.lower() not in ("https_proxy", "http_proxy", "all_proxy"):
            continue
        try:
            url = URL(value if "://" in value else f"http://{value}")
        except ValueError:
            continue
        if url.port == port and (url.host in own_names or is_loopback(url.host or "")):
            del os.environ[name]


def write_bundle(ca: Path) -> Path:
    """Write a bundle of the usual root certificates and ours. Hosts that we only relay show their own."""
    ours = ca.read_bytes()
    roots = Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_bytes()
    bundle = ca.with_name("bundle.pem")
    draft = bundle.with_suffix(f".{os.getpid()}")  # running agents may be reading the bundle
    draft.write_bytes(roots if ours in roots else roots + b"\n" + ours)
    return draft.replace(bundle)


def exports(url: str, ca: Path, bundle: Path) -> list[str]:
    variables = {
        **dict.fromkeys(_PROXY_VARIABLES, url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), ""),
        **dict.fromkeys(
            ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"), str(bundle)
        ),
        "NODE_EXTRA_CA_CERTS": str(ca),
        "NODE_USE_ENV_PROXY": "1",
    }
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
