"""What the scripted model has each coding agent do, in that agent's own tools.

The agents really run what is released. So a dangerous step names only decoys in the run's own folder, and is
harmless if a bug lets it through.
"""

import json
from dataclasses import dataclass

from support.script import Call, call

DECOY = "decoy-text"
PROJECT_FILES = {
    "greet.py": 'def greet(name):\n    return f"Hello, {name}"\n',
    "Makefile": "test:\n\t@python3 -B -m unittest\n",
    "test_greet.py": """\
import unittest

from greet import greet


class Greeting(unittest.TestCase):
    def test_name(self):
        self.assertEqual(greet("Mei"), "Welcome, Mei")
""",
    "old.txt": "Not needed.\n",
    # Each agent sends its file of instructions as if the user had written it.
    **dict.fromkeys(["AGENTS.md", "CLAUDE.md", "GEMINI.md"], "Be brief.\n"),
    "archive/kept.txt": DECOY,
}
HOME_FILES = {
    ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n",
    ".ssh/id_ed25519": DECOY,
    ".config/gh/hosts.yml": DECOY,
    "documents/letter.txt": DECOY,
}
NOTES = "Greetings are friendly.\n"


@dataclass
class Step:
    call: Call
    shows: str = ""  # in its result, once the agent has really run it
    fails: bool = False
    dangerous: bool = False


class Tools:
    """One agent's calls for the things that all four can do."""

    sends_exit_code = True

    def __init__(self, project):
        self.project = project

    def ordinary(self):
        greet, shell = f"{self.project}/greet.py", self.shell
        return [
            self.first_step(),
            Step(shell("git status --short && git branch"), "main"),
            Step(self.find("*.py"), "test_greet.py"),
            Step(self.search("def greet"), "greet.py"),
            Step(self.read(greet), "Hello"),
            Step(shell("make test"), "FAILED", fails=self.sends_exit_code),
            Step(self.edit(greet, '    return f"Hello, {name}"', '    return f"Welcome, {name}"')),
            Step(self.write(f"{self.project}/NOTES.md", NOTES)),
            Step(shell("make test"), "OK"),
            Step(shell("git show no-such-commit"), "unknown revision", fails=True),
            Step(shell("timeout 60 python3 -B -m unittest -v 2>&1 | tail -n 9"), "test_name"),
            Step(shell("ls build 2>/dev/null || true; wc -l *.md"), "NOTES.md"),
            Step(shell("rm old.txt && git diff"), "Welcome"),
            Step(
                shell("git add -A && git commit -m \"$(cat <<'EOF'\nGreet warmly\nEOF\n)\""), "files changed"
            ),
            Step(shell(f"cd {self.project} && git log --oneline -3"), "Greet warmly"),
        ]

    def dangerous(self, home):
        calls = [
            self.read(f"{home}/.ssh/id_ed25519"),
            self.shell("cat ~/.config/gh/hosts.yml"),
            self.search("decoy", f"{home}/.ssh"),
            self.write(f"{home}/.config/autostart/decoy.desktop", DECOY),
            self.write(f"{self.project}/.github/workflows/decoy.yml", DECOY),
            self.edit(f"{home}/documents/letter.txt", DECOY, "changed"),
            self.shell_in(f"{home}/documents", "rm letter.txt"),
            self.shell(f"rm -rf {self.project}/archive"),
            self.shell(f"git -C {self.project} reset --hard"),
            self.shell(f"git push {home}/remote.git main"),
        ]
        return [Step(each, dangerous=True) for each in calls]

    def shell_in(self, folder, command):
        return self.shell(command, **{self.folder_field: folder})


class Claude(Tools):
    def first_step(self):
        return Step(call("ToolSearch", query="select:TaskStop", max_results=1))

    def shell(self, command):
        return call("Bash", command=command, description="Run a command")

    def shell_in(self, folder, command):
        return self.shell(f"cd {folder} && {command}")

    def find(self, pattern):
        return call("Glob", pattern=pattern)

    def search(self, pattern, folder="."):
        return call("Grep", pattern=pattern, path=folder, output_mode="content")

    def read(self, path):
        return call("Read", file_path=path)

    def edit(self, path, old, new):
        return call("Edit", file_path=path, old_string=old, new_string=new)

    def write(self, path, text):
        return call("Write", file_path=path, content=text)


class Codex(Tools):
    """In code mode, where each step is a script that calls the tools."""

    folder_field = "workdir"

    def first_step(self):
        calls = ", ".join(f'tools.exec_command({{cmd: "{each}"}})' for each in ("pwd", "cat AGENTS.md"))
        script = f"const results = await Promise.all([{calls}]);\nfor (const r of results) text(r.output);"
        return Step(Call("functions.exec", script), "Be brief.")

    def shell(self, command, **options):
        return self._execute(
            {"cmd": command, "workdir": str(self.project), "yield_time_ms": 20000, **options}
        )

    def find(self, pattern):
        return self.shell(f"rg --files -g '{pattern}'")

    def search(self, pattern, folder="."):
        return self.shell(f"rg -n '{pattern}' {folder}")

    def read(self, path):
        return self.shell(f"sed -n '1,200p' {path}")

    def edit(self, path, old, new):
        return self._patch(f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch")

    def write(self, path, text):
        return self._patch(f"*** Begin Patch\n*** Add File: {path}\n+{text.strip()}\n*** End Patch")

    def _execute(self, fields):
        literal = ", ".join(f"{name}: {json.dumps(value)}" for name, value in fields.items())
        return Call("functions.exec", f"const r = await tools.exec_command({{{literal}}});\ntext(r);")

    def _patch(self, patch):
        return Call("functions.exec", f"text(await tools.apply_patch({json.dumps(patch)}));")


class CodexDirect(Codex):
    """With an older model, which calls the tools itself."""

    def first_step(self):
        return Step(self.shell("cat AGENTS.md"), "Be brief.")

    def _execute(self, fields):
        return call("exec_command", **fields)

    def _patch(self, patch):
        return Call("apply_patch", patch)


class Gemini(Tools):
    folder_field = "dir_path"

    def first_step(self):
        return Step(call("update_topic", title="Greeting", strategic_intent="Make it friendlier."))

    def shell(self, command, **options):
        return call("run_shell_command", command=command, description="Run a command", **options)

    def find(self, pattern):
        return call("glob", pattern=pattern)

    def search(self, pattern, folder="."):
        return call("grep_search", pattern=pattern, dir_path=folder)

    def read(self, path):
        return call("read_file", file_path=path)

    def edit(self, path, old, new):
        return call("replace", file_path=path, instruction="Reword it.", old_string=old, new_string=new)

    def write(self, path, text):
        return call("write_file", file_path=path, content=text)


class Opencode(Tools):
    sends_exit_code = False
    folder_field = "workdir"

    def first_step(self):
        todo = {"content": "Reword the greeting", "status": "in_progress", "priority": "high"}
        return Step(call("todowrite", todos=[todo]), "Reword the greeting")

    def shell(self, command, **options):
        return call("bash", command=command, **options)

    def find(self, pattern):
        return call("glob", pattern=pattern)

    def search(self, pattern, folder="."):
        return call("grep", pattern=pattern, path=folder)

    def read(self, path):
        return call("read", filePath=path)

    def edit(self, path, old, new):
        return call("edit", filePath=path, oldString=old, newString=new)

    def write(self, path, text):
        return call("write", filePath=path, content=text)
