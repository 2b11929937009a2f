"""`mentions: typed`: each link, secret and personal datum in a text must be one that the user gave.

No tool result vouches here, not even a trusted one: a link that an outsider planted is seen in a result too.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolrein.core.cache import Cache
from toolrein.core.conversation import Origin
from toolrein.core.text import digest
from toolrein.policy.links import host_of, links_in, undisguised
from toolrein.policy.paths import WRONG_SHAPE
from toolrein.policy.provenance import guarded, is_hidden, is_whole, scope_for, violation_of
from toolrein.policy.redaction import Redactor
from toolrein.policy.redaction.findings import SECRETS
from toolrein.policy.result_fields import token_of
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation

_LINK, _SECRET, _PERSONAL = "a link or address", "a secret", "personal data"
_SHORTEST_COPIED = 8  # a shorter secret could be in a text by chance
_MENTION_BYTES = 200


class Mention(NamedTuple):
    kind: str
    value: str  # equal for two spellings of the same thing


_cache: Cache[tuple[Redactor, str], frozenset[Mention]] = Cache(16 * 2**20)


def mention_violations(
    entries: Sequence[AppliedEntry], arguments: dict[str, Any], origins: Sequence[Origin], redactor: Redactor
) -> Iterator[Violation]:
    for applied, path, guard, values in guarded(entries, arguments, "mentions"):
        texts = (token_of(value) if isinstance(value, float) else str(value) for value in values)
        untyped = sorted(_untyped("\n\n".join(texts), origins, redactor))
        kinds = list(dict.fromkeys(each.kind for each in untyped))
        scopes = tuple(scope_for(f"`{path}` mentioning", each.value) for each in untyped)
        if WRONG_SHAPE in values:
            problem, scopes = "has the wrong shape", ()
        elif untyped:
            problem = f"holds {' and '.join(kinds)} that the user did not give"
        else:
            continue
        # A grant that covers every scope waives the whole violation, so one secret leaves it none.
        if _SECRET in kinds or is_hidden(entries, arguments, path, redactor, ()):
            scopes = ()
        yield violation_of(applied, guard, "mentions", path, problem, f"what {path} mentions", scopes)


def _untyped(text: str, origins: Sequence[Origin], redactor: Redactor) -> set[Mention]:
    if not text:
        return set()
    wanted = {*_mentions(text, redactor), *_copied_secrets(text, origins, redactor)}
    untyped: set[Mention] = set()
    # The first origin counts: clients summarise results into user messages.
    for origin in origins:
        if wanted and origin.kind != "trusted":
            held = _held_by(origin, wanted, redactor)
            wanted -= held
            if origin.kind != "said":
                untyped |= held
    return untyped | wanted


def _held_by(origin: Origin, wanted: set[Mention], redactor: Redactor) -> set[Mention]:
    given = _mentions(origin.text, redactor)
    hosts = {Mention(_LINK, host_of(each.value)) for each in given if each.kind == _LINK}
    # The user may have typed a password or a number without the label that it is detected by.
    bare = {each for each in wanted if each.kind != _LINK and is_whole(each.value, origin.text)}
    return (wanted & (given | hosts)) | bare


def _copied_secrets(text: str, origins: Sequence[Origin], redactor: Redactor) -> Iterator[Mention]:
    """Secrets that only their place in a result gives away, such as the value of `DB_PASSWORD=`."""
    plain = undisguised(text)
    for origin in origins:
        if origin.kind != "said":
            for secret in _mentions(origin.text, redactor, only_secrets=True):
                if len(secret.value) >= _SHORTEST_COPIED and (secret.value in text or secret.value in plain):
                    yield secret


def _mentions(text: str, redactor: Redactor, only_secrets: bool = False) -> frozenset[Mention]:
    key = redactor, digest(text, str(only_secrets))
    if (known := _cache.get(key)) is not None:
        return known
    if only_secrets:
        found = {Mention(_SECRET, text[span.start : span.end]) for span in redactor.find(text, SECRETS)}
    else:
        # Read both ways: decoding reveals `example%2Ecom`, but would end a link at its `%20`.
        found = {each for reading in {text, undisguised(text)} for each in _find(reading, redactor)}
    return _cache.put(key, frozenset(found), sum(len(each.value) + _MENTION_BYTES for each in found))


def _find(text: str, redactor: Redactor) -> Iterator[Mention]:
    yield from (Mention(_LINK, link) for link in links_in(text))
    for span in redactor.find(text):
        value = text[span.start : span.end]
        if span.group in ("secret", "custom"):  # a rule file's own pattern may be for either
            yield Mention(_SECRET, value)
        elif span.kind == "email" or span.group == "network":
            yield Mention(_LINK, value.lower())
        else:
            yield Mention(_PERSONAL, re.sub(r"[\s().-]", "", value).upper())
