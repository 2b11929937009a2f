"""Authentication and flags shared by `approvals`, `stop` and `resume`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from toolrein.approvals.errors import DecisionError
from toolrein.approvals.people import THE_ADMIN, Person, authenticate
from toolrein.approvals.stops import Scope, set_switch
from toolrein.cli.options import flag, rules_option, store_option, together
from toolrein.core.records import SwitchRecord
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

    def switch(self, scope: Scope, name: str, *, stopped: bool, why: str | None) -> SwitchRecord | None:
        said = self.redactor.text(why or "")
        return self.store.run_sync(
            lambda tx: set_switch(tx, scope, name, stopped, self.person.name, said, time.time())
        )


actor_options = together(
    rules_option,
    store_option,
    flag("token", help="An approver's token. Default: the admin token beside the store."),
)
# These have no variables: one left in a shell must not choose what is stopped.
switch_options = together(
    click.option("--tool", metavar="NAME", help="A tool's name, or a glob."),
    click.option("--agent", metavar="NAME", help="An agent."),
    click.option("--all", "everything", is_flag=True, help="Everything."),
    click.option("--why", metavar="TEXT", help="A reason, for the audit log."),
)


@contextmanager
def acting(rules_path: Path | None, store_location: str | None, token: str | None) -> Iterator[Actor]:
    ruleset = load_rules(locate_rules(rules_path))
    with open_store(store_location, create=False) as store:
        # Whoever can open the store can read the admin token beside it.
        person = THE_ADMIN if token is None else authenticate(ruleset, store, token)
        if person is None:
            raise click.ClickException("This token is neither an approver's in these rules nor the admin's.")
        try:
            yield Actor(ruleset, Redactor(ruleset.rules.redact.patterns), store, person)
        except DecisionError as error:
            raise click.ClickException(visible(str(error))) from None


def chosen_switch(tool: str | None, agent: str | None, everything: bool) -> tuple[Scope, str]:
    given: dict[Scope, str | None] = {"tool": tool, "agent": agent, "all": "" if everything else None}
    chosen = [(scope, name.strip()) for scope, name in given.items() if name is not None]
    if len(chosen) != 1:
        raise click.UsageError("Give one of --tool, --agent and --all.")
    return chosen[0]


def subject(scope: Scope, name: str) -> str:
    return "everything" if scope == "all" else f"{scope} {visible(name)}"
