"""The `identity` section: the OpenID Connect provider whose tokens name users."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import Field

from toolrein.core.network import is_loopback
from toolrein.rules.diagnostics import Finding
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


def is_secure_url(url: str) -> bool:
    """Whether nobody on the network can change what `url` answers: it is https, or on this machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = parts.hostname or ""
    return bool(host) and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))


def identity_errors(rules: "Rules") -> Iterator[Finding]:
    for name, agent in (rules.agents or {}).items():
        if agent.groups and rules.identity is None:
            yield Finding(
                ("agents", name, "groups"), "needs an `identity` section, since tokens carry groups"
            )
