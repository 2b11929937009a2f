import shutil

import pytest
from benchmarks.guard_cases import decide
from click.testing import CliRunner

from toolrein.cli import main
from toolrein.rules.loader import load_rules, starter_rules


def init(path, *options):
    return CliRunner().invoke(main, ["init", "--rules", str(path), *options])


@pytest.mark.parametrize("name", ["config/rules", "one.yaml"])
def test_it_writes_the_starter_rules(tmp_path, name):
    assert init(tmp_path / name).exit_code == 0
    shipped = tmp_path / "shipped"  # without any file that a user has added to a checkout
    shipped.mkdir()
    for file in ("main.yaml", "tools.yaml"):
        shutil.copy(starter_rules() / file, shipped)
    assert repr(load_rules(tmp_path / name).rules) == repr(load_rules(shipped).rules)


@pytest.mark.parametrize("name", ["", "mine.yaml", "mine.yaml/below"])
def test_it_leaves_existing_rules_alone(tmp_path, name):
    (tmp_path / "mine.yaml").write_text("mode: shadow")
    result = init(tmp_path / name)
    assert result.exit_code == 1
    assert "--rules" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mode: shadow"]


@pytest.mark.parametrize("name", ["rules", "one.yaml"])
@pytest.mark.parametrize("preset", ["coding", "support", "Analyst"])
def test_a_preset_is_written_alone_and_checks_cleanly(tmp_path, name, preset):
    assert init(tmp_path / name, "--preset", preset).exit_code == 0

    [written] = (file for file in tmp_path.rglob("*.yaml") if file.parent.name != "tests")
    source = (starter_rules() / "presets" / f"{preset.lower()}.yaml").read_text()
    before, _, after = source.partition(
        "# places: {credentials: [config/live.yaml], writable: [/data/scratch]}"
    )
    assert written.read_text().startswith(before)
    assert written.read_text().endswith(after)
    checked = CliRunner().invoke(main, ["check", "--json", "--rules", str(tmp_path / name)])
    assert (checked.exit_code, checked.stdout) == (0, "")


@pytest.mark.parametrize("preset", ["codng", "../main"])
def test_an_unknown_preset_gets_the_list(tmp_path, preset):
    result = init(tmp_path, "--preset", preset)

    assert result.exit_code == 2
    assert "'analyst', 'coding', 'support'" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("folder", ["shop", "my shop: #1", "商店"])
def test_the_project_goes_into_the_coding_preset_as_an_absolute_path(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    assert init(tmp_path / "rules", "--preset", "coding", "--project", folder).exit_code == 0

    assert load_rules(tmp_path / "rules").rules.effects.project == str(tmp_path / folder)
    assert CliRunner().invoke(main, ["test", "--rules", str(tmp_path / "rules")]).exit_code == 0


@pytest.mark.parametrize("options", [(), ("--project", ".")])
def test_an_agent_must_ask_to_change_the_rules_that_were_written(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    init(tmp_path / "policy", "--preset", "coding", *options)
    rules = (tmp_path / "policy" / "coding.yaml").read_text()
    paths = ("policy/more.yaml", str(tmp_path / "policy" / "more.yaml"), "a.py")

    assert [decide(rules, "Write", {"file_path": each}).state for each in paths] == [
        "pending",
        "pending",
        "allowed",
    ]


def test_a_project_needs_the_coding_preset(tmp_path):
    result = init(tmp_path, "--project", "shop")

    assert result.exit_code == 2
    assert "--preset coding" in result.stderr
    assert list(tmp_path.iterdir()) == []
