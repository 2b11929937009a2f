"""Flags that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

PORT = click.IntRange(0, 65535)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://\S+:\d+")


class _Flag(click.Option):
    """An option whose variable is not mistaken for one that Kubernetes injects.

    For a Service `toolrein`, every pod of the namespace gets `TOOLREIN_PORT=tcp://10.0.0.1:8484`, and
    Docker's links do the same. That is where the Service is, and nobody's choice of a port to listen on.
    """

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        is_link = value and str(self.envvar).endswith("_PORT") and _SERVICE_LINK.fullmatch(value)
        return None if is_link else value


def flag(name: str, *aliases: str, prefix: str = "TOOLREIN_", **details: Any) -> Decorator:
    """The option `--name`, which an environment variable can set too. `aliases` are click's other names."""
    variable = prefix + name.upper().replace("-", "_")
    return click.option(f"--{name}", *aliases, cls=_Flag, envvar=variable, show_envvar=True, **details)


def together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for add in reversed(options):
            command = add(command)
        return command

    return decorate


rules_option = flag(
    "rules",
    "rules_path",
    type=click.Path(exists=True, path_type=Path),
    help="A rule file, or a folder of them. Default: ./rules, else the starter rules.",
)
store_option = flag(
    "store",
    "store_location",
    metavar="PATH|URL",
    help="An SQLite file or a postgresql:// URL. Default: toolrein.db in your state folder.",
)
json_option = flag("json", "as_json", is_flag=True, help="Print JSON Lines.")
