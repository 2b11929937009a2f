"""Which addresses are upstreams, and which others may be reached."""

from collections.abc import Iterable

from toolrein.core.errors import Refused, UnknownRoute
from toolrein.core.network import is_loopback
from toolrein.gateway.routes import route_for
from toolrein.rules.formats import canonical_host, is_listed
from toolrein.rules.schema import Rules
from toolrein.transport.targets import Target

HostPort = tuple[str, int]


def upstreams_at(targets: Iterable[Target], addresses: Iterable[HostPort]) -> list[Target]:
    """The upstreams at the first of these addresses that has any."""
    for host, port in addresses:
        if found := [target for target in targets if _is_at(target, canonical_host(host), port)]:
            return found
    return []


def _is_at(target: Target, host: str, port: int) -> bool:
    own = canonical_host(target.base.raw_host or "")
    if is_loopback(own):
        return (is_loopback(host) or host in ("0.0.0.0", "::")) and port == target.base.port
    # A provider may answer on other ports too. A machine that is named with a port has other services.
    return host == own and (port == target.base.port or target.base.is_default_port())


def choose(targets: list[Target], method: str, path: str, headers: dict[str, str]) -> tuple[Target, str]:
    """Of the upstreams on one host, the one that a request is for, and our own path for it."""
    fitting = [(target, local) for target in targets if (local := target.local_path(path)) is not None]
    if not fitting:
        raise UnknownRoute(
            f"This path is outside the URL of the upstream `{targets[0].name}`. To let it by unjudged, add an "
            "upstream whose URL covers it and list the path under `passthrough` in the rules."
        )

    def fit(choice: tuple[Target, str]) -> tuple[bool, bool, int]:
        target, local = choice
        route = route_for(method, local, headers, {target.provider.name})
        speaks_it = route.dialect.provider == target.provider.name
        return speaks_it and route.kind is not None, speaks_it, len(target.base.raw_path)

    return max(fitting, key=fit)


def check_egress(rules: Rules, peer: str, addresses: Iterable[HostPort]) -> None:
    if rules.egress is None:
        if not is_loopback(canonical_host(peer)):
            raise Refused(
                "toolrein is no open proxy: another machine reaches only the hosts under `egress` in the rules.",
                code="egress",
            )
        return
    for host, port in addresses:
        if not is_listed(rules.egress, host, port):
            # The client chose the name, and it reaches the operator's terminal.
            raise Refused(f"{host!a}, port {port}, is not listed under `egress` in the rules.", code="egress")


def check_key_is_guarded(rules: Rules, peer: str, target: Target) -> None:
    """Refuse to spend the provider's key for an unknown machine. A user's own mitmproxy listens publicly."""
    if target.spends_ours and rules.agents is None and not is_loopback(canonical_host(peer)):
        raise Refused(
            "Another machine may spend the provider's key only as one of the `agents` in the rules.",
            code="no_agents",
        )
