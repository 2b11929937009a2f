"""What a draft does with calls that it has not seen."""

import json

import pytest
from click.testing import CliRunner

from toolrein.cli import main
from toolrein.core.conversation import Tool
from toolrein.rules.loader import load_rules
from toolrein.workbench.learn import write_draft
from toolrein.workbench.sources import RecordedCall, Recording

PROJECT = "/home/ann/code/shop"
TEXT, LIST = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
FIELDS = {
    "fs__read_file": {"path": TEXT, "head": {"type": "number"}},
    "fs__read_multiple_files": {"paths": LIST},
    "fs__list_directory": {"path": TEXT},
    "fs__move_file": {"source": TEXT, "destination": TEXT},
    "fs__write_file": {"path": TEXT},
    "git__git_diff": {"repo_path": TEXT, "target": TEXT},
    "web__fetch": {"url": TEXT},
    "web__get_env": {},
}
READS = [("fs__read_file", {"path": f"{PROJECT}/src/{n}.py", "head": 10}) for n in range(8)]
WORK = [
    ("fs__list_directory", {"path": PROJECT}),
    ("fs__move_file", {"source": f"{PROJECT}/a.md", "destination": f"{PROJECT}/b.md"}),
    *READS,
]


def recording(calls, described=True):
    traffic = Recording(recorded=True, offers={frozenset(FIELDS)}, shown={("default", None): set(FIELDS)})
    traffic.calls = [RecordedCall(*call, time) for time, call in enumerate(calls)]
    for name, fields in FIELDS.items() if described else ():
        traffic.define(Tool(name, schema=json.dumps({"type": "object", "properties": fields}).encode()))
    return traffic


@pytest.fixture
def judge(tmp_path):
    def judge(traffic, tool, **arguments):
        (tmp_path / "draft.yaml").write_text(write_draft(traffic).text)
        words = ["explain", tool, json.dumps(arguments), "--rules", str(tmp_path / "draft.yaml"), "--json"]
        return json.loads(CliRunner().invoke(main, words).stdout.splitlines()[-1])["verdict"]

    return judge


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize(
    ("folder", "verdict"), [(PROJECT, "allowed"), ("/home/ann/code/bank", "denied"), ("/etc", "denied")]
)
def test_a_folder_covers_every_path_field_even_of_unused_tools(judge, described, folder, verdict):
    traffic = recording(WORK, described)
    assert judge(traffic, "fs__read_file", path=f"{folder}/README.md", head=5000) == verdict
    assert judge(traffic, "fs__read_multiple_files", paths=[f"{PROJECT}/a", f"{folder}/b"]) == verdict
    assert judge(traffic, "fs__move_file", source=f"{PROJECT}/a", destination=f"{folder}/b") == verdict
    assert judge(traffic, "git__git_diff", repo_path=folder, target="main") == verdict


@pytest.mark.parametrize("tool", ["fs__write_file", "web__fetch", "web__get_env"])
def test_an_unused_tool_that_is_not_harmless_is_denied(judge, tool):
    assert judge(recording(WORK), tool) == "denied"


def test_an_unused_reader_is_denied_if_it_was_hidden_or_no_folder_is_known(judge):
    assert judge(recording(READS[:1]), "fs__list_directory", path=PROJECT) == "denied"
    traffic = recording(WORK)
    traffic.shown["default", None].remove("git__git_diff")
    assert judge(traffic, "git__git_diff", repo_path=PROJECT) == "denied"


def test_two_projects_are_not_joined_into_a_home_folder(judge):
    others = [("fs__read_file", {"path": f"/home/ann/{path}"}) for path in ("notes/a.md", "todo.txt")]
    assert judge(recording(WORK + others), "fs__read_file", path="/home/ann/notes/b.md") == "allowed"
    assert judge(recording(WORK + others), "fs__read_file", path="/home/ann/.ssh/id_rsa") == "denied"


def test_relative_paths_stay_relative(judge):
    traffic = recording([("fs__read_file", {"path": f"src/{n}.py"}) for n in range(5)])
    paths = ["./.github/a.yml", ".", "/etc/passwd", "src/../../x", "~/x"]
    assert [judge(traffic, "fs__read_file", path=path) for path in paths] == ["allowed"] * 2 + ["denied"] * 3


def test_fetched_results_are_untrusted(tmp_path):
    draft = write_draft(recording([*WORK, ("web__fetch", {"url": "https://example.com"})]))
    (tmp_path / "draft.yaml").write_text(draft.text)
    tools = load_rules(tmp_path / "draft.yaml").rules.tools
    assert [name for name, entry in tools.items() if entry.output == "untrusted"] == ["web__fetch"]


def test_the_newest_fifth_is_judged_unseen_and_then_learned(judge):
    traffic = recording([*WORK[:9], ("fs__write_file", {"path": f"{PROJECT}/c.md"})])
    assert write_draft(traffic).notes == [
        "Held out: a draft from the oldest 8 calls, on the newest 2: 1 allowed, 0 held, 1 refused.",
        "  fs__write_file refused: this tool is not allowed (1)",
    ]
    assert judge(traffic, "fs__write_file", path=f"{PROJECT}/d.md") == "allowed"
    assert write_draft(recording(WORK[:9])).notes == []
