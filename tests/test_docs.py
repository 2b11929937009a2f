"""The manual's examples load, its commands parse, its links lead somewhere, and its reference is current.

A YAML block is taken for rules, or for test cases if it has `cases:`. Fence any other as `yaml not-rules`.
"""

import hashlib
import itertools
import os
import re
import runpy
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import jsonschema_rs
import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from toolrein.cli import main
from toolrein.rules.forms import json_schema
from toolrein.rules.loader import load_rules, starter_rules
from toolrein.workbench.cases import load_cases

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
REFERENCE = runpy.run_path(str(ROOT / "scripts/reference.py"))["PAGES"]
SHELLS = ("", "sh", "bash", "shell", "console")
COMMAND = re.compile(r"(?:^|[(;|&]|^\$ |^ *Example: )\s*(?:\w+=\S+ +)*(?:\S*/bin/)?toolrein (\S.*)")


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def found(pick):
    """A test case for each thing that `pick` finds in a block of a page."""
    return [
        pytest.param(page, thing, id=f"{page.relative_to(ROOT)}:{token.map[0] + 1 if token.map else ''}")
        for page in PAGES
        for token in tokens(page)
        for thing in pick(token)
    ]


def yaml_blocks(token):
    if token.type == "fence" and token.info.split()[:1] in (["yaml"], ["yml"]):
        yield token


def command_lines(token):
    """Each with whether it is whole: a sentence may name a command without its arguments."""
    lines = token.content.replace("\\\n", " ").splitlines()
    if token.type in ("fence", "code_block"):
        prompted = [line for line in lines if line.lstrip().startswith(("$ ", "Example: "))]
        for line in prompted or (lines if token.info in SHELLS else []):
            yield from ((command[1], True) for command in COMMAND.finditer(line))
    for child in token.children or ():
        if child.type == "code_inline" and (command := COMMAND.match(child.content)):
            yield command[1], False


def links(token):
    for child in token.children or ():
        target = child.attrs.get("href") or child.attrs.get("src")
        if target and not urlsplit(target).scheme:
            yield target


def anchors(page):
    """As GitHub makes them."""
    seen = []
    for opening, heading in itertools.pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen.count(slug)}" if slug in seen else slug
            seen.append(slug)


def with_digests(text):
    """The manual shortens each digest to an ellipsis."""
    digests = (hashlib.sha256(bytes([n])).hexdigest() for n in itertools.count())
    return re.sub(r'(_sha256: *)"[0-9a-f]*…"', lambda key: f'{key[1]}"{next(digests)}"', text)


def parse(arguments):
    command, context = main, click.Context(main, **main.context_settings)
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        name, *arguments = arguments
        command = command.get_command(context, name)
        if command is None:
            raise click.UsageError(f"no such command: {name}")
    command.make_context("toolrein", arguments, parent=context)


@pytest.mark.parametrize(("page", "block"), found(yaml_blocks))
def test_a_yaml_example_loads(page, block, tmp_path):
    text = with_digests(block.content)
    data = YAML(typ="safe").load(text)
    file = tmp_path / "example.yaml"
    file.write_text(text, encoding="utf-8")
    if "not-rules" in block.info:
        assert data
    elif "cases" in data:
        cases, errors = load_cases([file], load_rules(starter_rules()).rules)
        # The agents and tasks that a case names are in the reader's own rules.
        assert [str(error) for error in errors if not str(error.key).endswith((".agent", ".task"))] == []
        assert cases[str(file)]
    else:
        load_rules(file)
        jsonschema_rs.validate(json_schema(), data)


@pytest.mark.parametrize(("page", "line"), found(command_lines))
def test_a_command_line_parses(page, line, monkeypatch):
    for kind in (click.Path, click.File):  # the files are the reader's
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: value)
    text, is_whole = line
    words = shlex.shlex(text, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        parse(list(itertools.takewhile(lambda word: not re.fullmatch(r"[();<>|&]+", word), words)))
    except click.exceptions.Exit:  # --help or --version
        pass
    except (click.MissingParameter, click.BadOptionUsage, click.exceptions.NoArgsIsHelpError):
        if is_whole:
            raise


@pytest.mark.parametrize("line", ["chekc", "check --rule-file x", "audit lsit", "serve --port many"])
def test_a_wrong_command_line_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line.split())


@pytest.mark.parametrize(("page", "link"), found(links))
def test_a_link_leads_somewhere(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = (page.parent / path).resolve() if path else page
    assert target.exists(), link
    if anchor and target.suffix == ".md":
        assert anchor in list(anchors(target)), link


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    paths = (unquote(link).partition("#")[0] for token in tokens(index) for link in links(token))
    listed = {index, *((index.parent / path).resolve() for path in paths)}
    assert set(ROOT.glob("docs/**/*.md")) - listed == set()


def test_the_readme_shows_what_the_demo_prints(tmp_path):
    def comparable(text):
        """Line breaks depend on the terminal's width, and an approval's id is random."""
        return " ".join(re.sub(r"apr_[0-9a-f]{12}", "apr_ID", text).split())

    prompt = "$ toolrein demo\n...\n"
    [shown] = [token.content for token in tokens(ROOT / "README.md") if token.content.startswith(prompt)]
    folders = dict.fromkeys(["HOME", "XDG_STATE_HOME", "TMPDIR"], str(tmp_path))
    rest = comparable(
        subprocess.check_output(
            [sys.executable, "-m", "toolrein", "demo"],
            cwd=tmp_path,
            env=os.environ | folders | {"COLUMNS": "100", "PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
        )
    )
    for excerpt in map(comparable, shown.removeprefix(prompt).split("\n...\n")):
        assert excerpt in rest
        rest = rest.partition(excerpt)[2]


@pytest.mark.parametrize("name", REFERENCE)
def test_the_reference_is_current(name):
    committed = (ROOT / "docs/reference" / name).read_text(encoding="utf-8")
    assert committed == REFERENCE[name](), "run `make docs`"
