"""Who is asking, going by the request's headers."""

import re
from urllib.parse import quote, unquote

from toolrein.core.errors import BadKey, BadRequest
from toolrein.core.identity import DEFAULT_AGENT, MAX_LABEL_LENGTH, Identity
from toolrein.core.risk import Risk
from toolrein.core.text import digest
from toolrein.policy.policy import Policy
from toolrein.policy.redaction import SECRETS
from toolrein.transport.targets import KEY_HEADERS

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
_ACCESS_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^/]+)/")


def identify(
    policy: Policy, headers: dict[str, str], path_task: str | None, digest_key: bytes, request_id: str
) -> Identity:
    agent, key = _agent(policy, headers)

    def label(header: str) -> str | None:
        value = unquote(headers.get(header, "")).strip()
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
    return Identity(
        agent=agent,
        key=key,
        session=next(map(label, filter(headers.get, session_headers)), None),
        user=label("x-toolrein-user"),
        task=path_task or unquote(headers.get("x-toolrein-task", "")).strip() or None,
        max_risk=Risk.named(asked),
        trace_id=trace[1] if trace else None,
        parent_span_id=trace[2] if trace else None,
        request_id=request_id,
        is_retry=headers.get("x-stainless-retry-count", "0") != "0"
        or _AWS_RETRY.search(headers.get("amz-sdk-request", "")) is not None,
    )


def _agent(policy: Policy, headers: dict[str, str]) -> tuple[str, str | None]:
    if policy.rules.agents is None:
        return DEFAULT_AGENT, None
    given = next((headers[name] for name in ("x-toolrein-key", *KEY_HEADERS) if headers.get(name)), "")
    key = re.sub(r"(?i)^bearer\s+", "", given.strip())
    if signed := _ACCESS_KEY_ID.match(key):  # an AWS SDK has no other place for a key
        key = signed[1]
    if key and (agent := policy.ruleset.agent_for_key(key)):
        return agent, key
    problem = "is not the key of any agent" if key else "is missing"
    raise BadKey(
        f"The toolrein key {problem}. Send the agent's key as the SDK's API key, or in x-toolrein-key."
    )


def header_value(text: str) -> bytes:
    """The reverse of how our headers are read, so that a client can send back what it got."""
    return quote(text, safe="!#$&'()*+,/:;=?@[]", errors="replace").encode()
