import json
import shlex
import shutil
import sys
import sysconfig
from functools import partial
from pathlib import Path

import click

from toolrein.cli.options import EXISTING_FILE, flag
from toolrein.core.errors import SetupError
from toolrein.core.text import visible
from toolrein.rules.document import RuleFile
from toolrein.rules.loader import build_rules, is_rule_file, read_rule_files, read_sources, starter_rules
from toolrein.workbench.client_servers import KEEP, ClientServers, take_over

PRESETS = starter_rules() / "presets"
_NO_PROJECT = "# project: /home/me/project"
_NO_PLACES = "# places: {credentials: [config/live.yaml], writable: [/data/scratch]}"
_SERVERS_FILE = "mcp.yaml"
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
@flag(
    "from",
    "client_file",
    prefix="TOOLREIN_INIT_",
    type=EXISTING_FILE,
    help="An MCP client's JSON file. Its servers are written to mcp.yaml, also beside rules that exist.",
)
def command(path: Path, preset: str | None, project: Path | None, client_file: Path | None) -> None:
    """Write starter rules or a preset, with test cases. Never changes a file that exists.

    With --from, standard output has the entries to put in that file in place of its own.
    """
    if project and preset != "coding":
        raise click.UsageError("--project is for the coding preset. Add --preset coding.")
    options = ["--rules", str(path.absolute())]
    client = take_over(client_file, _own_command(), options) if client_file else None
    say = partial(click.echo, err=client is not None)
    try:
        has_rules = (
            path.exists() if is_rule_file(path) else path.is_dir() and any(map(is_rule_file, path.iterdir()))
        )
        if has_rules and (client is None or preset or is_rule_file(path)):
            raise SetupError(
                f"{path} already holds rules, so nothing was written. Choose another with --rules."
            )
        texts = {} if has_rules else _starter_texts(path, preset, project)
        if client and path in texts:
            texts[path] += f"\n{client.section}"
        elif client:
            texts[path / _SERVERS_FILE] = client.section
            if has_rules:
                _check_beside(path, client)
        for target, text in texts.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x", encoding="utf-8") as file:
                file.write(text)
            say(f"Wrote {target}")
    except OSError as error:
        raise SetupError(f"Cannot write to {path}: {error.strerror}. Choose another with --rules.") from None
    option = "" if path == Path("rules") else f" --rules {shlex.quote(str(path))}"
    if client is None:
        say(
            f"Edit them, then run `toolrein check{option}`, `toolrein test{option}` and `toolrein serve{option}`."
        )
        return
    for note in client.notes:
        say(visible(note))
    entries = json.dumps({client.key: client.entries}, indent=2)
    keep = f", and fill in each {KEEP}" if KEEP in entries else ""
    say(f"In {client_file}, put these entries in place of the old ones{keep}:")
    click.echo(entries)
    say(f"`toolrein mcp tools {next(iter(client.servers))}{option}` shows what your client will see.")


def _own_command() -> list[str]:
    """With a whole path, since a desktop client does not have the shell's PATH."""
    script = shutil.which("toolrein", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-m", "toolrein"]


def _check_beside(path: Path, client: ClientServers) -> None:
    """Raise unless the rules in the folder load together with the client's servers."""
    if (path / _SERVERS_FILE).exists():
        raise SetupError(
            f"{path / _SERVERS_FILE} already exists, so nothing was written. Rename it, and run this again."
        )
    existing = read_sources(path)
    added = RuleFile(_SERVERS_FILE, client.section)
    if build_rules(existing._replace(rules=(*existing.rules, added))).rules.agents:
        client.notes.append("These rules have agents: add \"--agent\" and one's name to each entry's `args`.")


def _starter_texts(path: Path, preset: str | None, project: Path | None) -> dict[Path, str]:
    sources = [PRESETS / f"{preset}.yaml"] if preset else [starter_rules() / name for name in _STARTER_FILES]
    starters = [file for source in sources for file in read_rule_files(source)]
    if is_rule_file(path):
        texts = {path: "\n".join(file.text for file in starters)}
    else:
        texts = {path / file.name: file.text for file in starters}
    if project:
        line = f"project: {json.dumps(str(project.expanduser().absolute()), ensure_ascii=False)}"
        texts = {target: text.replace(_NO_PROJECT, line) for target, text in texts.items()}
    places = f"places:\n    settings: {json.dumps(_own_places(path, project), ensure_ascii=False)}"
    places += "\n    # credentials: [config/live.yaml]\n    # writable: [/data/scratch]"
    texts = {target: text.replace(_NO_PLACES, places) for target, text in texts.items()}
    return texts | _cases_for(path, preset)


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
