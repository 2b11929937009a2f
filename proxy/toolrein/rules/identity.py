"""The `identity` section: the OpenID Connect provider whose tokens name users."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import Field

from toolrein.core.errors import SetupError
from toolrein.core.network import is_loopback
from toolrein.rules.conditions import variables_in
from toolrein.rules.diagnostics import Finding, warning
from toolrein.rules.formats import Variable
from toolrein.rules.sections import Section
from toolrein.rules.values import Name, Names

if TYPE_CHECKING:
    from toolrein.rules.schema import Rules


class IdentityProvider(Section):
    issuer: Name = Field(description="The provider's issuer URL. Its keys are found by OIDC discovery.")
    audience: Names = Field(description="A token must be meant for one of these.")
    user: Name = Field(default="sub", description="The claim that names the user.")
    groups: Name = Field(default="groups", description="The claim that lists the user's groups.")
    client_id: Name | None = Field(
        default=None, description="The console's client id at the provider. Absent: the first audience."
    )
    client_secret_env: Variable | None = Field(
        default=None, description="The variable that holds the console's client secret, if it has one."
    )
    scopes: Names = Field(
        default=("openid", "email", "profile"), description="The scopes that the console asks for."
    )
    admins: Names = Field(default=(), description="Groups who may do all that the admin token may.")
    viewers: Names = Field(default=(), description="Groups who may read the console and change nothing.")

    def client_secret(self) -> str | None:
        """None for a public client. Raises SetupError if the environment lacks it."""
        if (variable := self.client_secret_env) is None:
            return None
        if secret := os.environ.get(variable, "").strip():
            return secret
        raise SetupError(f"{self.at('client_secret_env')}: the variable {variable} is not set.")

    def agrees_with(self, earlier: "IdentityProvider") -> bool:
        """Whether each token that `earlier` accepted is accepted here too, for the same user and groups."""
        reads_alike = (self.issuer, self.user, self.groups) == (earlier.issuer, earlier.user, earlier.groups)
        return reads_alike and set(earlier.audience) <= set(self.audience)


def is_secure_url(url: str) -> bool:
    """Whether nobody on the network can change what `url` answers: it is https, or on this machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = parts.hostname or ""
    return bool(host) and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))


def identity_errors(rules: "Rules") -> Iterator[Finding]:
    return _provider_errors(rules.identity) if rules.identity else _needs_of_tokens(rules)


def identity_warnings(rules: "Rules") -> Iterator[Finding]:
    """Rules that seem to bind verified users, where a caller can leave the token out and name any user."""
    from toolrein.rules.checks import every_entry  # that module imports this one

    if rules.identity is None:
        return
    with_keys = [name for name, agent in (rules.agents or {}).items() if agent.key_sha256]
    for path, _, entry in every_entry(rules):
        agents = [name for name in with_keys if path[0] != "agents" or path[1] == name]
        if rules.agents is None or agents:
            who = f"whoever has the key of {agents[0]}" if agents else "without `agents`, anyone"
            for n, rule in enumerate(entry.rules):
                if variables_in(rule.when) & {"user", "verified"} == {"user"}:
                    message = f"reads `user` but not `verified`: {who} can name any user in a header"
                    yield warning((*path, "rules", n, "when"), message)
    for n, limit in enumerate(rules.limits if rules.agents is None else ()):
        if limit.per == "user":
            message = "can be escaped: without `agents` no token is required; add an agent with `groups`"
            yield warning(("limits", n, "per"), message)


def _provider_errors(identity: IdentityProvider) -> Iterator[Finding]:
    issuer, path = identity.issuer, ("identity", "issuer")
    if not is_secure_url(issuer):
        yield Finding(path, "expected an https URL; http is safe only on loopback", issuer)
    elif "/.well-known/" in issuer or "?" in issuer or "#" in issuer:
        yield Finding(path, "expected the issuer alone, as the `iss` claim of a token has it", issuer)
    if not identity.audience:
        yield Finding(("identity", "audience"), "is empty, so no token would be accepted")


def _needs_of_tokens(rules: "Rules") -> Iterator[Finding]:
    """Whatever can work only with an `identity` section."""
    from toolrein.rules.checks import every_entry  # that module imports this one

    for name, agent in (rules.agents or {}).items():
        if agent.groups:
            yield Finding(
                ("agents", name, "groups"), "needs an `identity` section, since tokens carry groups"
            )
    for path, _, entry in every_entry(rules):
        for n, rule in enumerate(entry.rules):
            for name in sorted(variables_in(rule.when) & {"groups", "verified"}):
                message = f"reads `{name}`, which only a token sets; add an `identity` section"
                yield Finding((*path, "rules", n, "when"), message)
