"""The `domains` guard: every mail address in a recipient line must have an allowed domain."""

import re
from typing import Any

from toolrein.rules.guards.check import Check, list_of
from toolrein.rules.guards.hosts import domain_name, name_matches

_LONGEST_LINE = 4000  # the parser's time grows with the square of this
# Line breaks start a new header, and an encoded word may decode to another address.
_HIDES_AN_ADDRESS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]|=\?")
_AFTER_AN_AT = re.compile(r"""@([^\s<>(),;"']+)""")


def domains_problem(line: str, allowed: tuple[str, ...]) -> str | None:
    expected = f"must hold only mail addresses at {' or '.join(allowed)}"
    if len(line) > _LONGEST_LINE:
        return f"{expected}, in at most {_LONGEST_LINE} characters"
    if _HIDES_AN_ADDRESS.search(line):
        return f"{expected}, on one line and not encoded"
    addresses = _addresses(line)
    # A relay may read user%host and host!user as a route to that host.
    if addresses is None or any(not re.fullmatch(r"[^@%!,<>]+", each.username) for each in addresses):
        return f"{expected}, written as name@domain with commas between them"
    # A tool that merely splits at commas would also send to an address within a name or a comment.
    for domain in [each.domain for each in addresses] + _AFTER_AN_AT.findall(line):
        name = domain_name(domain)
        if not name or not any(name_matches(pattern, name) for pattern in allowed):
            return expected
    return None


def _addresses(line: str) -> tuple[Any, ...] | None:
    from email import errors, policy  # slow to import

    if not line.strip():
        return ()  # as in an unused `cc`
    try:
        # People also put semicolons between addresses; after a colon, one ends a group.
        header = policy.default.header_factory("to", line if ":" in line else line.replace(";", ","))
    except Exception:  # on broken input the parser raises errors of many kinds
        return None
    harmless = (errors.ObsoleteHeaderDefect, errors.NonASCIILocalPartDefect)
    if not all(isinstance(defect, harmless) for defect in header.defects):
        return None
    return getattr(header, "addresses", None) or None


def domain_pattern(text: str) -> str:
    bare = text.removeprefix("*.")
    if not (name := domain_name(bare)):
        raise ValueError("expected what follows the @, as in example.com or *.example.com")
    return text.removesuffix(bare) + name


CHECKS = [
    Check(
        "domains",
        list_of(domain_pattern),
        "Domains that mail addresses may have.",
        domains_problem,
        "is not an allowed mail address",
        effort=512,
        is_allow_list=True,
    )
]
