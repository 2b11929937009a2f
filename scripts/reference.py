"""Write docs/reference from the rule models and the commands. `make docs` runs this."""

import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from pydantic.fields import FieldInfo

from toolrein.cli import main
from toolrein.rules.forms import form_of, json_schema, sections
from toolrein.rules.sections import Section

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `make docs`. Edit the code, not this page. -->"

RULES_OPENING = """\
# Rule reference

Every key of a rule file, starting at its top level. [Rules](../rules/basics.md) says how they work together.

- A list of one needs no brackets, and a word from a fixed set takes any letter case.
- A window is `second`, `minute`, `hour`, `day` or `month`, as in `10/minute`.
- A time is written as `45s`, `10m`, `24h` or `7d`. A bare number is seconds."""

CLI_OPENING = """\
# Command reference

The exit status is 0 if all is well, 1 if a check failed, and 2 for wrong usage."""


def _default(field: FieldInfo) -> str:
    value = field.default
    if field.is_required():
        return "required"
    if value is None or value in ({}, ()) or isinstance(value, Section):
        return ""
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, float) and form_of(field).words == "time":
        return f"`{value / 3600:g}h`" if value >= 3600 else f"`{value:g}s`"
    return ", ".join(f"`{each}`" for each in (value if isinstance(value, tuple) else [value]))


def _table(section: type[Section]) -> Iterator[str]:
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    for name, field in section.model_fields.items():
        keys = " or ".join(f"`{key}`" for key, sets in section.spellings().items() if sets == name)
        yield f"| {keys} | {form_of(field).words} | {_default(field)} | {field.description} |"


def rules_page() -> Iterator[str]:
    yield RULES_OPENING
    for section in sections():
        yield f"## {section.__name__}"
        if section.__doc__:
            yield inspect.cleandoc(section.__doc__)
        yield "\n".join(_table(section))


def _helps(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}"
    yield f"```text\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            if (found := command.get_command(context, child)) and not found.hidden:
                yield from _helps(found, child, context)


def cli_page() -> Iterator[str]:
    yield CLI_OPENING
    yield from _helps(main, "toolrein")


PAGES: dict[str, Callable[[], str]] = {
    "rules.schema.json": lambda: json.dumps(json_schema(), indent=2) + "\n",
    "rules.md": lambda: "\n\n".join([NOTICE, *rules_page()]) + "\n",
    "cli.md": lambda: "\n\n".join([NOTICE, *cli_page()]) + "\n",
}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (FOLDER / page).write_text(write(), encoding="utf-8", newline="\n")
