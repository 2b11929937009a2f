"""What calls do, and what the rules make of it. Commands are only judged: nothing runs them."""

import json
import random
from pathlib import Path

import pytest
from benchmarks.guard_cases import coding_rules, decide, session_under

from toolrein.policy.effects import catalogue
from toolrein.policy.effects.calls import effects_of
from toolrein.rules.effects import Does

RULES = coding_rules()


def labelled():
    for line in Path(__file__).with_name("commands.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("[") and line[1:-1].isidentifier():
            kind = line[1:-1]
        elif not line.startswith("#"):
            yield kind, line.replace("⏎", "\n")


def bash(command, rules=RULES):
    return decide(rules, "Bash", {"command": command})


def code(script, rules=RULES):
    return decide(rules, "functions.exec", {"input": script})


def adding(effects):
    return RULES.replace("  refuses: [machine]", f"  {effects}\n  refuses: [machine]")


@pytest.mark.parametrize(("kind", "command"), list(labelled()))
def test_a_command_has_its_effect(kind, command):
    decision = bash(command)
    effects = effects_of(session_under(RULES, "Bash").policy.ruleset, Does(script=("it",)), {"it": command})

    if kind == "runs":
        assert [each.message for each in decision.violations] == []
    else:
        assert kind in [each.kind for each in effects]
        assert decision.state == ("denied" if kind == "machine" else "pending")


def test_every_built_in_program_is_valid_and_listed_once():
    files = (catalogue.DATA / "programs").glob("*.yaml")
    names = [name for file in files for key, _ in catalogue._entries(file) for name in catalogue._names(key)]
    known = catalogue.Catalogue({})

    assert sorted({name for name in names if names.count(name) > 1}) == []
    assert all(known.get(name) for name in names)


@pytest.mark.parametrize(
    ("command", "scopes"),
    [
        ("git push origin main; git push", [("running `git push`",)]),
        ("git push -f", [("running `git push`",), ("running `git push --force`",)]),
        ("touch /opt/data/a", [("writing in /opt/data",)]),
        ("curl -s https://me:pw@example.com/a?b=c", [("reaching example.com",)]),
        ("rm -rf build", [("deleting build",)]),
        ("gh pr merge 3", [("running `gh pr merge`",)]),
        ("kubectl -n a get pods", [("running `kubectl -n a get pods`",)]),
        ("aws s3 ls s3://a", [("running `aws s3 ls …`",)]),
        ("rm /home/me/thesis.tex", [("deleting in /home/me",)]),
        ("frobnicate", [()]),
    ],
)
def test_each_distinct_effect_says_what_a_grant_would_cover(command, scopes):
    assert [each.scopes for each in bash(command).violations] == scopes


def test_a_shadow_entry_objects_inside_a_script_and_lets_it_run():
    rules = RULES.replace("&exec-command {", "&exec-command {mode: shadow, ")
    rules = rules.replace("unlisted: high", "unlisted: low")
    decision = code("await tools.exec_command({cmd: 'git push'})", rules)

    assert (decision.state, decision.violation.scopes) == ("allowed", ("running `git push`",))


def test_a_message_quotes_no_secret():
    key = "AKIA" + "Q7W3ZP5M2XK4RT6B"
    (violation,) = bash(f"touch /opt/{key}/a").violations

    assert (violation.message, violation.scopes) == ("it writes outside the project", ())
    assert key not in violation.advice


@pytest.mark.parametrize(
    ("effects", "command", "before", "after"),
    [
        ("programs: {terraform plan: build}", "terraform plan", "pending", "allowed"),
        ("programs: {mine: {does: build, options: {--out: output}}}", "mine --out a", "pending", "allowed"),
        ("programs: {git commit: {options: {-a: discard}}}", "git commit -am x", "allowed", "pending"),
        ("places: {credentials: [config/live.yaml]}", "cat config/live.yaml", "allowed", "pending"),
        ("places: {credentials: [/workspace/live]}", "cat live/a.yaml", "allowed", "pending"),
        ("places: {credentials: [config/live.yaml]}", "cat config/*.yaml", "allowed", "pending"),
        ("places: {credentials: [./vault]}", "cat vault/a", "allowed", "pending"),
        ("places: {credentials: [./vault]}", "cat src/vault/a", "allowed", "allowed"),
        ("places: {credentials: ['key[12]']}", "cat key1", "allowed", "pending"),
        ("places: {credentials: ['app/[id]']}", "cat 'app/[id]/a'", "allowed", "pending"),
        ("places: {writable: [/home/me/out]}", "touch /home/me/out/a", "pending", "allowed"),
        ("places: {ordinary: [.env.test]}", "cat .env.test", "pending", "allowed"),
        ("places: {writable: [/data]}", "touch /data/a", "pending", "allowed"),
    ],
)
def test_the_rules_add_programs_and_places(effects, command, before, after):
    assert (bash(command).state, bash(command, adding(effects)).state) == (before, after)


@pytest.mark.parametrize(
    ("path", "state"),
    [
        *[
            (each, "allowed")
            for each in ("a.py", "/home/me/shop/a.py", "/srv/shop/a.py", r"C:\Users\me\shop\a.py")
        ],
        *[
            (each, "pending")
            for each in ("../a", "/etc/hosts", "/home/me/a.sh", "/root/.local/bin/ls", "~/shop/a")
        ],
        (r"C:\Users\me\.ssh\config", "pending"),
    ],
)
def test_with_no_project_any_ordinary_folder_may_be_it(path, state):
    assert decide(coding_rules(None), "Write", {"file_path": path}).state == state


PATCH = json.dumps("*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch")


@pytest.mark.parametrize(
    ("state", "script"),
    [
        (
            "allowed",
            '// @exec: {"yield_time_ms": 1000}\nconst r = await tools.exec_command({cmd: "ls"});\ntext(r.output);',
        ),
        ("allowed", f"const patch = {PATCH}; text(await tools.apply_patch(patch))"),
        (
            "allowed",
            "const rs = await Promise.all([tools.exec_command({cmd: `ls`}), tools.update_plan({plan: []})]);"
            "for (const r of rs) text(JSON.stringify(r))",
        ),
        (
            "allowed",
            "const rs = await Promise.allSettled([tools.exec_command({cmd: 'pwd'})]);"
            "for (let i = 0; i < rs.length; i++) text(rs[i]);"
            "rs.forEach((r, n) => text(`${n}: ${r.value}`))",
        ),
        ("pending", r'await tools.exec_command({cmd: "git \x70ush"})'),
        ("pending", 'await tools.exec_command({cmd: "ls", cmd: "git push"})'),
        ("pending", 'await tools.exec_command({cmd: "ls", sandbox_permissions: "require_escalated"})'),
        ("pending", f"await tools.apply_patch({PATCH.replace('a.py', '.git/config')})"),
        ("pending", "await tools.mcp__tracker__close({})"),
        ("pending", 'let c = "ls"; c = "git push"; await tools.exec_command({cmd: c})'),
        ("pending", 'const a = {cmd: "ls"}; a.cmd = "git push"; await tools.exec_command(a)'),
        ("pending", 'const t = tools; await t.exec_command({cmd: "ls"})'),
        ("pending", 'await tools["exec_command"]({cmd: "ls"})'),
        ("pending", 'await tools.exec_command.call(null, {cmd: "ls"})'),
        ("pending", 'eval("1")'),
        ("pending", 'text["constr" + "uctor"]("1")()'),
        ("pending", 'const {"constructor": f} = text; f("1")()'),
        ("pending", r"t\u006fols.exec_command({cmd: 'ls'})"),
        ("pending", 'for (const n of [1, 2]) await tools.exec_command({cmd: "ls"})'),
        ("denied", 'await tools.exec_command({cmd: "sudo ls"})'),
    ],
)
def test_a_code_mode_script_is_judged_as_its_calls(state, script):
    assert code(script).state == state


@pytest.mark.parametrize("name", ["send", "functions.send"])
@pytest.mark.parametrize(
    ("entry", "state", "quorum"),
    [
        ("{risk: low}", "allowed", 1),
        ("{deny: true}", "denied", 1),
        ("{risk: low, args: {n: {max: 1}}}", "denied", 1),
        ("{risk: low, once: true}", "denied", 1),
        ("{risk: low, output: untrusted}", "pending", 1),
        ("{risk: high, min_approvers: 2}", "pending", 2),
    ],
)
def test_a_tools_own_rules_hold_inside_a_script(name, entry, state, quorum):
    people = ", ".join(f"p{n}: {{token_sha256: '{str(n) * 64}'}}" for n in (1, 2))
    rules = RULES.replace("\ntools:\n", f"\ntools:\n  {name}: {entry}\n").replace(
        "8h}", f"8h, approvers: {{{people}}}}}"
    )
    decision = code("await tools.send({n: 2}); await tools.send({n: 2})", rules)

    assert (decision.state, decision.rules.enforced.quorum) == (state, quorum)


@pytest.mark.parametrize(
    "command",
    [
        "$(" * 5000,
        "ls;" * 50_000,
        "echo " + "{a,b}" * 40,
        "a=xx;" + "a=$a$a;" * 60,
        "env " * 5000 + "ls",
        "a" * 300_000,
    ],
    ids=lambda command: command[:12],
)
def test_a_script_past_a_limit_asks(command):
    assert [(each.reason, each.asks, each.scopes) for each in bash(command).violations] == [
        ("guard", True, ())
    ]


def test_damaged_commands_never_break_the_judge():
    chance, commands = random.Random(1), [command for _, command in labelled()]
    for _ in range(3000):
        text = chance.choice(commands)
        at = chance.randrange(len(text))
        text = (
            text[:at]
            + chance.choice([*"'\"`$(){}[]<>|&;\\\n#=- ", "''", ""])
            + text[at + chance.choice([0, 1, 99]) :]
        )
        assert "error" not in [each.reason for each in bash(text).violations], text
