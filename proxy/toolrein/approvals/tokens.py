"""The identity provider's tokens, as the admin API and the command line take them."""

from toolrein.approvals.people import DecisionError, Person, signed_in
from toolrein.oidc import BadToken, ProviderDown, Verifier, looks_like_token
from toolrein.rules.ruleset import RuleSet


async def provider_user(ruleset: RuleSet, verifier: Verifier, token: str) -> Person | None:
    """None if this is no OIDC token. Raises `DecisionError` for one that is refused, or that gives no role."""
    identity, token = ruleset.rules.identity, token.strip()
    if identity is None or not looks_like_token(token):
        return None
    try:
        # Agents hold their users' tokens. A client of the console's own keeps those from deciding calls.
        user = await verifier.verify(identity, token, audience=identity.client_id)
    except BadToken as error:
        hint = f" Only tokens for the client `{identity.client_id}` work here." if identity.client_id else ""
        raise DecisionError(f"{error}{hint}", error.status) from None
    except ProviderDown as error:
        raise DecisionError(str(error), error.status) from None
    return signed_in(ruleset, user.name, user.groups)
