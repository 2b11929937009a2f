"""Reads from the standard variables which signals to export, and how."""

from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from toolrein.core.errors import SetupError


def export_protocols(environ: Mapping[str, str]) -> dict[str, str]:
    """The protocol for each of `traces` and `logs` that has an endpoint.

    Errors name a variable and never quote an endpoint or a header, which may hold a key.
    """
    if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return {}
    wanted = {}
    for signal in ("traces", "logs"):
        endpoint_variable, endpoint = _setting(environ, signal, "ENDPOINT")
        exporter_variable = f"OTEL_{signal.upper()}_EXPORTER"
        exporters = (environ.get(exporter_variable) or "otlp").lower().replace(",", " ").split()
        if not endpoint or exporters == ["none"]:
            continue
        if "otlp" not in exporters:
            raise SetupError(f"{exporter_variable} must be otlp or none.")
        protocol_variable, protocol = _setting(environ, signal, "PROTOCOL")
        protocol = protocol.lower() or "http/protobuf"
        if protocol not in ("http/protobuf", "grpc"):
            raise SetupError(f"{protocol_variable} must be http/protobuf or grpc.")
        if protocol != "grpc" and not _is_http_url(endpoint):
            raise SetupError(f"{endpoint_variable} must be a URL such as http://localhost:4318.")
        headers_variable, headers = _setting(environ, signal, "HEADERS")
        if not all(_is_header(pair) for pair in headers.split(",") if pair.strip()):
            raise SetupError(f"{headers_variable} must be name=value pairs, separated by commas.")
        wanted[signal] = protocol
    return wanted


def _setting(environ: Mapping[str, str], signal: str, name: str) -> tuple[str, str]:
    """The name and value of the signal's own variable if it is set, else of the general one."""
    variable = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}"
    if not environ.get(variable):
        variable = f"OTEL_EXPORTER_OTLP_{name}"
    return variable, environ.get(variable, "").strip()


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _is_header(pair: str) -> bool:
    name, equals, value = pair.strip().partition("=")
    value = unquote(value)
    return (
        bool(equals)
        and len(name.split()) == 1
        and ":" not in name
        and value.isascii()
        and value.isprintable()
    )
