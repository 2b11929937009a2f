import json
import shlex
from pathlib import Path

import click

from toolrein.cli.options import flag
from toolrein.core.errors import SetupError
from toolrein.rules.loader import is_rule_file, read_rule_files, starter_rules

PRESETS = starter_rules() / "presets"
_NO_PROJECT = "# project: /home/me/project"
_NO_PLACES = "# places: {credentials: [config/live.yaml], writable: [/data/scratch]}"
_STARTER_FILES = ("main.yaml", "tools.yaml")  # in a checkout, a user's own files lie beside them


@click.command("init", epilog="Example: toolrein init --preset coding --project ~/shop")
@flag(
    "rules",
    "path",
    type=click.Path(path_type=Path),
    default="rules",
    show_default=True,
    help="The folder to write, or one *.yaml file.",
)
@flag(
    "preset",
    type=click.Choice(sorted(file.stem for file in PRESETS.glob("*.yaml")), case_sensitive=False),
    help="Rules for one kind of agent, in place of the starter rules.",
)
@flag(
    "project",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --preset coding: the project's folder. Writes outside it and the temporary folder ask.",
)
def command(path: Path, preset: str | None, project: Path | None) -> None:
    """Write starter rules or a preset, with test cases. Never overwrites or adds to existing rules."""
    if project and preset != "coding":
        raise click.UsageError("--project is for the coding preset. Add --preset coding.")
    sources = [PRESETS / f"{preset}.yaml"] if preset else [starter_rules() / name for name in _STARTER_FILES]
    starters = [file for source in sources for file in read_rule_files(source)]
    try:
        if is_rule_file(path):
            texts = {path: "\n".join(file.text for file in starters)}
            taken = path.exists()
        else:
            texts = {path / file.name: file.text for file in starters}
            taken = path.is_dir() and any(map(is_rule_file, path.iterdir()))
        if taken:
            raise SetupError(
                f"{path} already holds rules, so nothing was written. Choose another with --rules."
            )
        if project:
            line = f"project: {json.dumps(str(project.expanduser().absolute()), ensure_ascii=False)}"
            texts = {target: text.replace(_NO_PROJECT, line) for target, text in texts.items()}
        places = f"places:\n    settings: {json.dumps(_own_places(path, project), ensure_ascii=False)}"
        places += "\n    # credentials: [config/live.yaml]\n    # writable: [/data/scratch]"
        texts = {target: text.replace(_NO_PLACES, places) for target, text in texts.items()}
        texts |= _cases_for(path, preset)
        for target, text in texts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x", encoding="utf-8") as file:
                file.write(text)
            click.echo(f"Wrote {target}")
    except OSError as error:
        raise SetupError(f"Cannot write to {path}: {error.strerror}. Choose another with --rules.") from None
    option = "" if path == Path("rules") else f" --rules {shlex.quote(str(path))}"
    click.echo(
        f"Edit them, then run `toolrein check{option}`, `toolrein test{option}` and `toolrein serve{option}`."
    )


def _own_places(path: Path, project: Path | None) -> list[str]:
    """Where the rules lie, so that an agent cannot change them unasked."""
    rules, root = path.resolve(), (project or Path()).expanduser().resolve()
    if root.is_relative_to(rules):  # the whole folder would take in the project
        return [(rules / name).as_posix() for name in ("*.yaml", "*.yml")]
    inside = [f"./{rules.relative_to(root).as_posix()}"] if rules.is_relative_to(root) else []
    return [rules.as_posix(), *inside]


def _cases_for(path: Path, preset: str | None) -> dict[Path, str]:
    """The test cases of the rules being written, where `toolrein test` looks for them."""
    source = PRESETS / "tests" / f"{preset}.yaml" if preset else starter_rules() / "tests" / "starter.yaml"
    target = path.parent / "tests" / path.name if is_rule_file(path) else path / "tests" / source.name
    return {} if target.exists() else {target: source.read_text(encoding="utf-8")}
