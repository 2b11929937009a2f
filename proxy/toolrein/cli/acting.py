"""Authentication and flags shared by `approvals`, `stop` and `resume`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from toolrein.approvals.people import THE_ADMIN, DecisionError, Person, authenticate
from toolrein.cli.options import flag, rules_option, store_option, together
from toolrein.core.text import visible
from toolrein.policy.redaction import Redactor
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.rules.ruleset import RuleSet
from toolrein.store import Store, open_store


class Actor(NamedTuple):
    ruleset: RuleSet
    redactor: Redactor
    store: Store
    person: Person


actor_options = together(
    rules_option,
    store_option,
    flag("token", help="An approver's token, or an OIDC token. Default: the admin token beside the store."),
)


@contextmanager
def acting(rules_path: Path | None, store_location: str | None, token: str | None) -> Iterator[Actor]:
    ruleset = load_rules(locate_rules(rules_path))
    with open_store(store_location, create=False) as store:
        try:
            # Whoever can open the store can read the admin token beside it.
            person = THE_ADMIN if token is None else _holder(ruleset, store, token)
            yield Actor(ruleset, Redactor(ruleset.rules.redact.patterns), store, person)
        except DecisionError as error:
            raise click.ClickException(visible(str(error))) from None


def _holder(ruleset: RuleSet, store: Store, token: str) -> Person:
    if person := authenticate(ruleset, store, token):
        return person
    # Imported late, since an HTTP client is slow to import and most tokens need none.
    from toolrein.approvals.tokens import provider_user
    from toolrein.oidc import Verifier

    if person := asyncio.run(provider_user(ruleset, Verifier(), token)):
        return person
    raise click.ClickException("This token is neither an approver's in these rules nor the admin's.")
