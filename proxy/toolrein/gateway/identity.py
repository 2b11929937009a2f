"""Who is asking, going by the request's headers."""

import re
from urllib.parse import quote, unquote, unquote_plus

from toolrein.core.errors import BadKey, BadRequest, NotYours, Refused
from toolrein.core.identity import DEFAULT_AGENT, MAX_LABEL_LENGTH, Identity, owner_of, owner_suffix
from toolrein.core.risk import Risk
from toolrein.core.text import digest, printable
from toolrein.gateway.services import Services
from toolrein.oidc import VerifiedUser, holds_token, is_meant_for, looks_like_token
from toolrein.policy.policy import Policy
from toolrein.policy.redaction import SECRETS
from toolrein.rules.identity import IdentityProvider
from toolrein.transport.downstream import Client
from toolrein.transport.targets import KEY_HEADERS

_OUR_KEY_HEADER = "x-toolrein-key"
_SESSION_HEADERS = (
    "x-toolrein-session",
    "x-claude-code-session-id",
    "x-opencode-parent-session-id",  # a subagent shares its parent's limits and what that has read
    "x-opencode-session-id",
    "x-opencode-session",
    "session-id",
    "session_id",
    "thread-id",
    "thread_id",
    "conversation_id",
)
# Other programs may mean a login or a cache by these, so they count only when opencode sends them.
_OPENCODE_SESSION_HEADERS = ("x-parent-session-id", "x-session-id", "x-session-affinity")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")
_AWS_RETRY = re.compile(r"attempt=(?!1\b)")
_BEARER = re.compile(r"(?i)^bearer\s+")
_PLAIN = re.compile(r"[\w.-]*", re.ASCII)
_STORED = re.compile(r"/v1/(responses|conversations)/([^/]+)")
_ACCESS_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^/]+)/")


def identify(
    policy: Policy,
    headers: dict[str, str],
    path_task: str | None,
    digest_key: bytes,
    request_id: str,
    user: VerifiedUser | None = None,
) -> Identity:
    """`user` is the one whom the request's token names, if `take_token` found one."""
    agent, key = _agent_with_token(policy, headers, user) if user else _agent(policy, headers)
    owner = owner_suffix(user.name) if user else ""

    def label(header: str) -> str | None:
        value = unquote(headers.get(header, "")).strip().removesuffix(owner)
        if len(value) > MAX_LABEL_LENGTH:
            raise BadRequest(f"The header {header} is over {MAX_LABEL_LENGTH} characters.")
        # Some clients name a session or a user by its token.
        holds_secret = value and policy.redactor.text(value, SECRETS) != value
        return "redacted-" + digest(value, key=digest_key) if holds_secret else value or None

    asked = headers.get("x-toolrein-max-risk")
    if asked and not Risk.named(asked):
        raise BadRequest("The header x-toolrein-max-risk must be low, medium, high or critical.")
    trace = _TRACEPARENT.fullmatch(headers.get("traceparent", ""))
    is_opencode = headers.get("user-agent", "").startswith("opencode/")
    session_headers = _SESSION_HEADERS + _OPENCODE_SESSION_HEADERS if is_opencode else _SESSION_HEADERS
    session = next(map(label, filter(headers.get, session_headers)), None)
    if session:
        # A caller with no token who names a verified user's session gets another one.
        session += owner or ("~" if owner_of(session) else "")
    return Identity(
        agent=agent,
        key=key,
        session=session,
        user=user.name if user else label("x-toolrein-user"),
        user_verified=user is not None,
        groups=user.groups if user else (),
        owner=owner,
        task=path_task or unquote(headers.get("x-toolrein-task", "")).strip() or None,
        max_risk=Risk.named(asked),
        trace_id=trace[1] if trace else None,
        parent_span_id=trace[2] if trace else None,
        request_id=request_id,
        is_retry=headers.get("x-stainless-retry-count", "0") != "0"
        or _AWS_RETRY.search(headers.get("amz-sdk-request", "")) is not None,
    )


def take_token(policy: Policy, settings: IdentityProvider, client: Client) -> str | None:
    """The user's token, if the request has one in a place for a key.

    No header or parameter that holds a user's token is left to be forwarded, wherever it is: a sign-in proxy
    in front of us may have added it as a cookie, or in a header of its own.
    """
    given = _credentials(client.headers)
    tokens = [each for each in given if is_meant_for(settings, each)]
    # A model provider's own JWT cannot stand where toolrein needs a key, so there any JWT is checked as ours.
    needs_key = policy.rules.agents is not None or client.headers.get(_OUR_KEY_HEADER)
    if not tokens and needs_key and given and looks_like_token(given[0]):
        tokens = given[:1]
    tokens = [each for each in tokens if not policy.ruleset.agent_for_key(each)]

    def may_go_on(text: str) -> bool:
        return not (any(token in text for token in tokens) or holds_token(settings, text))

    client.header_list = [header for header in client.header_list if may_go_on(header[1])]
    if client.query:
        client.query = "&".join(each for each in client.query.split("&") if may_go_on(unquote_plus(each)))
    return tokens[0] if tokens else None


def _credentials(headers: dict[str, str]) -> list[str]:
    """What the request has in each place for a key, with our own header first."""
    found = []
    for name in (_OUR_KEY_HEADER, *KEY_HEADERS):
        if value := headers.get(name):
            value = _BEARER.sub("", value.strip(), count=1)
            signed = _ACCESS_KEY_ID.match(value)  # an AWS SDK has no other place for a key
            found.append(signed[1] if signed else value)
    return found


def _agent(policy: Policy, headers: dict[str, str]) -> tuple[str, str | None]:
    if policy.rules.agents is None:
        return DEFAULT_AGENT, None
    key = next(iter(_credentials(headers)), "")
    if key and (agent := policy.ruleset.agent_for_key(key)):
        return agent, key
    problem = "is not the key of any agent" if key else "is missing"
    wanted = (
        "the agent's key, or a JWT from the identity provider,"
        if policy.rules.identity
        else "the agent's key"
    )
    raise BadKey(f"The toolrein key {problem}. Send {wanted} as the SDK's API key, or in x-toolrein-key.")


def _agent_with_token(policy: Policy, headers: dict[str, str], user: VerifiedUser) -> tuple[str, str | None]:
    """An application's key chooses the agent. Without one, the user's groups do."""
    if policy.rules.agents is None:
        return DEFAULT_AGENT, None
    given = _credentials(headers)
    for key in given if len(given) > 1 else ():
        if agent := policy.ruleset.agent_for_key(key):
            return agent, key
    if headers.get(_OUR_KEY_HEADER) and not looks_like_token(given[0]):
        raise BadKey("The toolrein key in x-toolrein-key is not the key of any agent.")
    permitted = policy.ruleset.agents_for_groups(user.groups)
    if not permitted:
        # Providers often write groups as paths or ids, and whoever writes the rules needs to see them.
        groups = printable(", ".join(user.groups), 500)
        cause = (
            f"None of the token's groups ({groups}) is" if groups else "The token has no groups, so none is"
        )
        raise Refused(f"{cause} among the `groups` of an agent in the rules.", code="no_agent")
    named = unquote(headers.get("x-toolrein-agent", "")).strip() or permitted[0]
    alike = (name for name in permitted if name.casefold() == named.casefold())
    if agent := named if named in permitted else next(alike, None):
        return agent, None
    raise Refused(
        f"x-toolrein-agent names an agent that this user may not use. Their agents: {', '.join(permitted)}.",
        code="no_agent",
    )


async def check_owner(services: Services, identity: Identity, path: str) -> None:
    """Refuse to show, change or delete a response or a conversation that the provider keeps for another user."""
    if (cited := _STORED.match(path)) and not services.policy.shadow:
        key = f"conversation:{cited[2]}" if cited[1] == "conversations" else cited[2]
        stored = await services.enforcer.stored_reply(services.policy, identity.agent, key)
        if stored and not identity.owns(stored.session):
            raise NotYours(shadow=False)


def header_value(text: str) -> bytes:
    """The reverse of how our headers are read, so that a client can send back what it got."""
    return (text if _PLAIN.fullmatch(text) else quote(text, "!#$&'()*+,/:;=?@[]", errors="replace")).encode()
