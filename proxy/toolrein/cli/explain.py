import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from toolrein.cli.formats import echo_json
from toolrein.cli.options import flag, json_option, rules_option, store_option
from toolrein.cli.progress import ProgressBar
from toolrein.core.conversation import Call
from toolrein.core.errors import ProxyError, SetupError, StoreDown, UnknownTask
from toolrein.core.text import visible
from toolrein.dialects.base import Request
from toolrein.policy.policy import Policy
from toolrein.rules.diagnostics import nearest
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.values import NotOneOf
from toolrein.store import open_store
from toolrein.store.audit import id_index
from toolrein.workbench.bench import agent_named, identity_of, open_bench
from toolrein.workbench.explain.items import Item, explain_call, explain_recorded, explain_request
from toolrein.workbench.explain.saved import BY_NAME, read_saved
from toolrein.workbench.explain.text import lines_for

_flag = partial(flag, prefix="TOOLREIN_EXPLAIN_")


@click.command("explain", epilog="""Example: toolrein explain db_query '{"sql": "DROP TABLE users"}'""")
@click.argument("target")
@click.argument("arguments", required=False)
@rules_option
@store_option
@_flag("agent", help="Who asks. Needed if the rules have several agents.")
@_flag("task", help="The task that the request names.")
@_flag("user", help="The end user.")
@_flag("verified", is_flag=True, help="A token named the user.")
@_flag("group", multiple=True, help="A group of the user, who is then verified. It may be repeated.")
@_flag("model", help="The model, for an agent's `models`. Default: the request's.")
@_flag("message", help="With a call: the user's message, for `match` and `source`.")
@_flag(
    "dialect", type=click.Choice(list(BY_NAME), case_sensitive=False), help="Default: by the file's shape."
)
@json_option
def command(
    target: str,
    arguments: str | None,
    rules_path: Path | None,
    store_location: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Show what the rules do, and by which line.

    TARGET is a tool followed by its ARGUMENTS as JSON, a file with a request body or a call (- for standard
    input), or the id of a recorded request, call or approval.
    """
    ruleset = load_rules(locate_rules(rules_path))
    if arguments is not None or target == "-" or os.path.exists(target):  # noqa: PTH110 (Path raises on a long name)
        items = _tried(ruleset, target, arguments, given)
    else:
        items = _recorded(ruleset, target, store_location)
    if as_json:
        echo_json(items)
    else:
        click.echo("\n".join(visible(line) for item in items for line in lines_for(item)))


def _tried(ruleset: RuleSet, target: str, arguments: str | None, given: dict[str, Any]) -> list[Item]:
    try:
        agent = agent_named(ruleset.rules, given["agent"])
        identity = identity_of(
            agent, "explain", given["user"], given["task"], given["verified"], given["group"]
        )
        subject = _saved(target, given["dialect"]) if arguments is None else Call("call", target, arguments)
        with open_bench(ruleset) as bench:
            if isinstance(subject, Call):
                return list(explain_call(bench, identity, given["message"] or "", subject, given["model"]))
            if given["message"]:
                raise click.UsageError("--message goes with a call. A request has its own messages.")
            return list(explain_request(bench, identity, subject, given["model"]))
    except NotOneOf as error:
        raise click.BadParameter(
            f"{error}.{_hint(error.word, error.choices)}", param_hint="--agent"
        ) from None
    except UnknownTask as error:
        hint = _hint(given["task"], list(ruleset.rules.tasks))
        raise click.BadParameter(visible(error.message + hint), param_hint="--task") from None
    except ProxyError as error:
        raise SetupError(visible(f"Cannot explain {target}. {error.message}")) from None
    except OSError as error:
        raise SetupError(visible(f"Cannot read {error.filename or target}: {error.strerror}.")) from None


def _saved(target: str, dialect: str | None) -> Request | Call:
    with click.open_file(target, "rb") as file:
        return read_saved(file.read(), dialect)


def _hint(word: object, choices: list[str]) -> str:
    return f' Did you mean "{close}"?' if (close := nearest(word, choices)) else ""


def _recorded(ruleset: RuleSet, wanted: str, store_location: str | None) -> list[Item]:
    cause = "The audit log has no such id."
    try:
        with open_store(store_location, create=False) as store:
            # With a role that may only read, or a locked store, the search reads what is not indexed.
            with ProgressBar() as progress, suppress(StoreDown):
                id_index.catch_up_sync(store, progress)
            if items := list(explain_recorded(Policy(ruleset), store, wanted)):
                return items
    except SetupError as error:
        cause = str(error)
    raise SetupError(
        visible(f"There is no file {wanted}. {cause} For a tool, add its arguments, such as '{{}}'.")
    )
