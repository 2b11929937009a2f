"""Keeps a conversation with the upstream that holds part of it, or that alone can verify its signatures."""

import re
from collections.abc import Sequence

from toolrein.core.text import digest
from toolrein.dialects.base import Request
from toolrein.enforcement.journal import StoredReply
from toolrein.policy.session import Session
from toolrein.transport.targets import Target

# Each is a member of a JSON object. Inside a string its quotes would be escaped, so text cannot match.
SIGNED = re.compile(
    rb'"(?:(?:encrypted_content|thought_?[sS]ignature|redactedContent)"\s*:\s*"[^"]'
    rb'|signature"\s*:\s*"[\w+/=-]{16}|id"\s*:\s*"rs_'
    rb'|(?:item_reference|redacted_thinking|reasoning\.encrypted)"\s*[,}]|container"\s*:\s*(?:"[^"]|\{\s*"id"))'
)
_UPLOADED = re.compile(
    rb'"(?:cached_?[cC]ontent"\s*:\s*"[^"]|file_id"\s*:\s*"(?:file[-_]|assistant-)'
    rb'|file_?[uU]ri"\s*:\s*"[^"]*/v1\w*/files/'
    rb'|(?:vector_store_ids|fileSearchStoreNames|file_search_store_names)"\s*:\s*\[\s*")'
)


def bound_target(
    targets: Sequence[Target], request: Request, session: Session, stored: StoredReply | None
) -> Target | None:
    """The only one of `targets` that can take this request, or None if any can."""
    first, body = targets[0], request.encode()
    if stored and stored.upstream:
        name = stored.upstream
    elif _UPLOADED.search(body) or (request.continues and not request.is_signed):
        return first  # uploads, caches and conversations are made on routes that never fail over
    elif request.is_signed or SIGNED.search(body):
        names = (session.journal.get(entry) for entry in journal_names(request, session))
        name = next(filter(None, names), first.name)
    else:
        return None
    return next((each for each in targets if each.name == name), first)


def journal_names(request: Request, session: Session) -> tuple[str, str]:
    """Where the journal says who answered: this conversation, and this model.

    A session may hold several conversations, such as those of subagents. Each is known by how it begins,
    and the second name serves one whose beginning has been trimmed away.
    """
    beginning = [item.text for item in session.conversation.history[:1]]
    return f"upstream:{digest(request.model, *beginning)}", f"upstream:{digest('', request.model)}"
