"""Follows a parsed script as a shell would, keeping track of its folder and variables."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from toolrein.policy.effects import syntax
from toolrein.policy.effects.catalogue import Catalogue, globs, table
from toolrein.policy.effects.commands import Invocation
from toolrein.policy.effects.places import PATH_ROLES, Places
from toolrein.policy.effects.report import UNKNOWN, Report, Unclear
from toolrein.policy.effects.syntax import Arithmetic, Command, Script, Substitution, Text, Variable, Word

MAX_SCRIPT = 200_000  # characters
_MAX_FOLDERS = 8
_MAX_WORDS = 256  # that one word's braces may give
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+|-?\w+\.\.-?\w+(?:\.\.\d+)?)\}")
_NUMBER = re.compile(r"-?[0-9]*")
_HIDE = str.maketrans("{},", "\x01\x02\x03")
_SHOW = str.maketrans("\x01\x02\x03", "{},")
_SPLIT = "\x04"  # where an unquoted expansion holds a blank
_DECLARES = ("export", "local", "declare", "typeset", "readonly")
_BUILT_INS = {
    "command",
    "builtin",
    "cd",
    "pushd",
    "popd",
    "[",
    "test",
    "read",
    "unset",
    "set",
    "break",
    "continue",
}
_LOCAL_URL = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?(?:/[\w./-]*)?")
_APP_URL = re.compile(r"(?!.*(?:OPENAI|ANTHROPIC|GEMINI))\w+_BASE_URL")
_COMPARES = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_State = tuple[tuple[str, ...], dict[str, str]]


def expand_braces(text: str) -> list[str]:
    done: list[str] = []
    todo = [text]
    for _ in range(2 * _MAX_WORDS):
        if not todo:
            return done
        text = todo.pop()
        if not (found := _BRACES.search(text)):
            done.append(text)
            continue
        choices = found[1].split("," if "," in found[1] else "..")
        if "," not in found[1] and not choices[0].lstrip("-").isdigit():
            ends = sorted(map(ord, choices[:2])) if len(choices[0]) == len(choices[1]) == 1 else None
            choices = [chr(n) for n in range(ends[0], ends[1] + 1)[: 2 * _MAX_WORDS]] if ends else ["?"]
        todo += [text[: found.start()] + choice + text[found.end() :] for choice in reversed(choices)]
    raise Unclear("a word with so many braces")


class Shell:
    """The state of a shell, as far as a script's text shows it."""

    def __init__(self, places: Places, catalogue: Catalogue, report: Report) -> None:
        self.places = places
        self.catalogue = catalogue
        self.report = report
        # The first is where it is if every `cd` worked. It may be in any of the others.
        self.folders: tuple[str, ...] = (places.project,)
        self.variables: dict[str, str] = {}
        self.written: set[str] = set()  # files that it fills
        self.depth = 0
        self.reads_output = False  # whether anything takes the present command's output
        self._earlier_folders: list[tuple[str, ...]] = []
        self._jumps: list[_State] = []  # at each `break` or `continue`
        self._outputs: dict[tuple[object, ...], str] = {}  # of the commands followed so far
        self._characters = MAX_SCRIPT

    def run_text(self, text: str, stdin: str | None = None) -> str:
        """Follow a script in a shell of its own, and return what it prints."""
        if UNKNOWN in text:
            self.report.unknown("a script that is known only when it runs")
            return UNKNOWN
        self._spend(len(text))
        variables, self.variables = self.variables, dict.fromkeys(self.variables, UNKNOWN)  # if exported
        output = self._in_subshell(syntax.parse(text, self.depth), stdin)
        self.variables = variables
        return output

    def touch(self, role: str, path: str) -> None:
        for n, folder in enumerate(self.folders):
            if "*" in path or "?" in path or "[" in path:
                self.report.spend(4)  # it is tried against each protected name
            if n or len(path) + len(folder) > 128:
                self.report.spend(1 + min(len(path) + len(folder), 2048) // 128)
            for effect in self.places.effects(role, path[:1025], folder):
                # A failed `cd` is no reason to hold a read or a build.
                if not n or effect.kind != ("write_outside" if role == "path" else "read_outside"):
                    self.report.effects[effect] = None

    def write(self, path: str) -> None:
        self.touch("output", path)
        self.written.add(self.places.resolve(path, self.folders[0]))

    def is_inside(self, path: str) -> bool:
        return self.places.is_inside(self.places.resolve(path, self.folders[0]))

    def enter(self, folder: str) -> None:
        self.touch("folder", folder)
        self.folders = tuple(dict.fromkeys(self.places.resolve(folder, each) for each in self.folders))

    def assign(self, name: str, value: str) -> None:
        """Any variable may be exported already, so each assignment is rated as if programs saw it."""
        self.variables[name] = value
        if globs("variables", "harmless").match(f"{name}={value}") and UNKNOWN not in value:
            return
        if name in table("variables")["integers"] and not _NUMBER.fullmatch(value):
            self.report.unknown(f"setting ${name} to more than a number")
        if (name == "PATH" and all(map(self._holds_programs, value.split(":")))) or (
            _LOCAL_URL.fullmatch(value) and _APP_URL.fullmatch(name)
        ):
            return
        for meaning in ("script", "output_tree", "path", "skip_hooks", "environment"):
            if globs("variables", meaning).match(name) and (name.isupper() or _steers_in_lower_case(name)):
                if meaning == "script":
                    self.run_text(value)
                elif meaning in PATH_ROLES:
                    for path in value.split(":"):
                        self.touch(meaning, path)
                else:
                    self.report.add(meaning, f"setting ${name}", None if meaning == "skip_hooks" else "")
                return

    def _holds_programs(self, folder: str) -> bool:
        """Whether a folder holds the system's programs, or those of the project's dependencies."""
        is_installed = f"/{folder}".endswith(("/node_modules/.bin", "/.venv/bin", "/venv/bin", "/vendor/bin"))
        return folder in table("places")["programs"] or (is_installed and self.is_inside(folder))

    def value_of(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        known = {"HOME": self.places.home, "PWD": self.folders[0], "TMPDIR": "/tmp", "PATH": "/usr/bin"}
        if name in known:
            return known[name]
        if name in table("variables")["numbers"]:
            return "1"
        if name.isidentifier() and name != "_" and not globs("variables", "readable").match(name):
            self.report.add("environment", f"reading ${name}")
        return "user" if name in ("USER", "LOGNAME") else UNKNOWN

    def _spend(self, characters: int) -> None:
        self._characters -= characters
        if self._characters < 0:
            raise Unclear("a script of this length")

    def _state(self) -> _State:
        return self.folders, self.variables.copy()

    def _merge(self, other: _State) -> None:
        """From here on, the shell is either as it is now or as it was in `other`."""
        folders, variables = other
        if folders != self.folders:
            self.folders = tuple(dict.fromkeys(self.folders + folders))
            if len(self.folders) > _MAX_FOLDERS:
                self.folders = (self.folders[0], UNKNOWN)
        if variables != self.variables:
            for name in variables.keys() | self.variables.keys():
                one, two = variables.get(name, ""), self.variables.get(name, "")
                if one != two:
                    self.variables[name] = (
                        "1" if _NUMBER.fullmatch(one) and _NUMBER.fullmatch(two) and one else UNKNOWN
                    )

    def _in_subshell(self, script: Script, stdin: str | None) -> str:
        self.report.spend(len(self.variables) // 32)
        before = self._state()
        output = self._script(script, stdin)
        self.folders, self.variables = before
        return output

    def _script(self, script: Script, stdin: str | None) -> str:
        self.depth += 1
        output, before = UNKNOWN, ";"
        skips: list[_State] = []  # the states in which the rest of an `&&` or `||` list may be skipped
        for pipeline, after in script:
            worked = self.folders
            if before == "||":
                self._merge_all(skips)
            folders = self.folders
            if before != ";" or after == "&":
                self.report.spend(len(self.variables) // 32)
                if not skips or skips[-1] != (folders, self.variables):
                    skips.append(self._state())
            output = self._pipeline(pipeline, stdin)
            if self.folders != folders:  # the `cd` may fail
                skips.append((folders, self.variables.copy()))
            if before == "||" and after == ";" and len(pipeline) == 1 and pipeline[0].words[:1] == ["exit"]:
                self.folders, skips = worked, []
            if skips and (before == "||" or after in ";&"):
                self._merge_all(skips)
            before = after
            if after in ";&":
                skips, before = [], ";"
        self.depth -= 1
        return output if len(script) == 1 else UNKNOWN

    def _merge_all(self, states: Sequence[_State]) -> None:
        self.report.spend(len(states) // 4)
        for state in states:
            self._merge(state)

    def _pipeline(self, pipeline: Sequence[Command], stdin: str | None) -> str:
        if len(pipeline) == 1:
            return self._command(pipeline[0], stdin)
        reads_output = self.reads_output
        for command in pipeline:
            before, self.reads_output = self._state(), reads_output or command is not pipeline[-1]
            stdin = self._command(command, stdin)
            after, (self.folders, self.variables) = self._state(), before
        self._merge(after)  # zsh runs the last command in the shell itself
        return stdin or UNKNOWN

    def _command(self, command: Command, stdin: str | None) -> str:
        self.report.spend()
        for redirect in command.redirects:
            stdin = self._redirect(redirect, stdin)
        if command.kind == "simple":
            return self._simple(command.words, stdin)
        if command.kind == "subshell":
            return self._in_subshell(command.bodies[0], stdin)
        if command.kind == "group":
            return self._script(command.bodies[0], stdin)
        words = [field for word in command.words for field in self._fields(word)]
        if command.kind == "test":
            self._test(words, evaluates=True)
        elif command.kind == "for":
            for value in words[1:]:
                self.assign(words[0], value)
                self._maybe(command.bodies, stdin, repeats=value == UNKNOWN or "*" in value)
        elif command.kind == "while":
            self._maybe(command.bodies, stdin, repeats=True)
        else:
            for body in command.bodies:
                self._maybe([body], stdin, repeats=False)
        return UNKNOWN

    def _maybe(self, bodies: Sequence[Script], stdin: str | None, repeats: bool) -> None:
        """Follow commands that may not run, or that may run until the state no longer changes."""
        while True:
            before, jumps = self._state(), len(self._jumps)
            for body in bodies:
                self._script(body, stdin)
            self._merge_all(self._jumps[jumps:])
            self._merge(before)
            if not repeats or (set(before[0]), before[1]) == (set(self.folders), self.variables):
                return

    def _redirect(self, redirect: syntax.Redirect, stdin: str | None) -> str | None:
        operator = redirect.operator
        if operator.startswith("<<"):
            return self._text(redirect.target)
        for target in self._fields(redirect.target):
            if operator in ("<&", ">&") and (target.isdigit() or target == "-"):
                continue
            if target.startswith(("/dev/tcp/", "/dev/udp/")):
                self.report.add("network", f"reaching {target.split('/')[3]}")
            elif operator == "<":
                self.touch("input", target)
            elif target != "/dev/null":
                self.write(target)
        return UNKNOWN if operator.startswith("<") else stdin

    def _simple(self, words: Sequence[Word], stdin: str | None) -> str:
        declares = bool(words) and words[0] in _DECLARES
        assignments: list[tuple[str, str]] = []
        argv: list[str] = []
        extended = []  # search paths that keep what they held
        for word in words:
            if (argv and not declares and type(word) is str) or (type(word) is str and "=" not in word):
                argv.append(word)
            elif (declares or not argv) and (found := _ASSIGNMENT.match(_start(word))):
                parts = word
                if (
                    not isinstance(word, str)
                    and found[1] not in self.variables
                    and globs("variables", "path").match(found[1])
                ):
                    parts = [
                        each
                        for each in word
                        if each not in (Variable(found[1], True), Variable(found[1], False))
                    ]
                    extended += [found[1]] if parts != word else []
                value = self._text(parts)[found.end() :]
                value = self.places.home + value[1:] if value.startswith("~/") else value
                assignments.append((found[1], UNKNOWN if found[2] else value))
                if not argv:
                    self.variables[found[1]] = UNKNOWN  # its new value is not for this command's own words
            else:
                argv += self._fields(word)
        for name, value in assignments:
            self.report.spend()
            self.assign(name, value)
            if name in extended:
                self.variables[name] = UNKNOWN
        if not argv:
            return ""
        if declares:
            if (
                not words[1:]
                or any(not re.fullmatch(r"-[rx]|\w+", word) for word in argv[1:])
                or not (assignments or argv[-1][0] != "-")
            ):
                self.report.add("environment", f"running `{argv[0]}`", "")
            return ""
        output = self._built_in(argv, stdin) if argv[0] in _BUILT_INS else None
        if output is None:
            output = self.run_words(argv, stdin)
        for name, _ in assignments:
            self.variables[name] = UNKNOWN
        return output

    def run_words(self, argv: Sequence[str], stdin: str | None = None) -> str:
        """Follow one program, and return what it prints."""
        self.report.spend(len(argv) // 4)
        key = *argv, stdin, self.folders, self.reads_output, len(self.written)
        if key in self._outputs and not self.variables:
            return self._outputs[key]
        self.depth += 1
        if self.depth > syntax.MAX_DEPTH:
            raise Unclear("a script that is nested so deeply")
        folders = self.folders
        output = self._outputs[key] = Invocation(self, stdin).run(argv)
        self.folders = folders
        self.depth -= 1
        return output

    def _built_in(self, argv: list[str], stdin: str | None) -> str | None:
        """Follow a command that acts on the shell itself. None if it is not one."""
        name = argv[0]
        if name in ("command", "builtin") and argv[1:] and not argv[1].startswith("-"):
            return self._simple([*argv[1:]], stdin) if argv[1] != name else self.run_text(UNKNOWN)
        if name in ("cd", "pushd", "popd"):
            target = next((word for word in argv[1:] if word not in ("-L", "-P", "--")), "~")
            before = self.folders
            if name == "popd" or target == "-":
                self.folders = self._earlier_folders.pop() if len(self._earlier_folders) == 1 else (UNKNOWN,)
            else:
                self.enter(target)
                self._earlier_folders.append(before)
        elif name in ("[", "test"):
            self._test(argv[1:], evaluates=False)
        elif name in ("break", "continue"):
            self.report.spend(len(self.variables) // 32)
            self._jumps.append(self._state())
        elif name == "read":
            self.variables["REPLY"] = UNKNOWN
            for word in argv[1:]:
                if word.isidentifier():
                    is_file = (
                        stdin
                        and "\n" not in stdin
                        and "*" in stdin
                        and word == argv[-1]
                        and argv[-2][0] in "-r"
                    )
                    self.assign(word, stdin if stdin and is_file else UNKNOWN)
                elif "[" in word or UNKNOWN in word:
                    self.report.unknown("a variable whose name is computed")
        elif name == "unset":
            for word in argv[1:]:
                self.variables[word] = UNKNOWN if argv[1].startswith("-") and argv[1] != "-v" else ""
                if not re.fullmatch(r"[\w-]+", word):
                    self.report.unknown("a variable whose name is computed")
        elif name == "set":
            if len(argv) == 1:
                self.report.add("environment", "running `set`")
            elif any(
                re.fullmatch(r"-[a-zA-Z]*k[a-zA-Z]*|keyword", word) or UNKNOWN in word
                for word in takewhile("--".__ne__, argv)
            ):
                self.report.unknown("a script in which any word may set a variable")
        else:
            return None
        return ""

    def _test(self, words: Sequence[str], evaluates: bool) -> None:
        """Bash evaluates an array's index, which can hold a command, wherever it wants a name or a number."""
        for n, word in enumerate(words):
            near = [*words[max(n - 1, 0) : n], *words[n + 1 : n + 2]]
            is_sum = evaluates and any(each in _COMPARES for each in near)
            if (is_sum and not _NUMBER.fullmatch(word)) or (
                n and words[n - 1] == "-v" and not word.isidentifier()
            ):
                self.report.unknown("a test of a value that is known only when it runs")

    def _text(self, word: Word) -> str:
        return word if isinstance(word, str) else "".join(map(self._part, word))

    def _fields(self, word: Word) -> list[str]:
        if isinstance(word, str):
            return [word]
        self.report.spend(len(word) // 4)
        pieces, has_quotes = [], False
        for part in word:
            text = self._part(part)
            if isinstance(part, Arithmetic) or part.quoted:
                text, has_quotes = text.translate(_HIDE), True
            elif not isinstance(part, Text):
                text = re.sub(r"[ \t\n]+", _SPLIT, text).translate(_HIDE)
            pieces.append(text)
        joined = "".join(pieces)
        texts = expand_braces(joined) if "{" in joined else [joined]
        self._spend(len(joined) * (len(texts) - 1))
        self.report.spend(len(texts) // 4)
        return [each.translate(_SHOW) for text in texts for each in text.split(_SPLIT) if each or has_quotes]

    def _part(self, part: syntax.Part) -> str:
        if isinstance(part, Text):
            return part.text
        if isinstance(part, Substitution):
            reads_output, self.reads_output = self.reads_output, True
            output = self._in_subshell(part.body, UNKNOWN if part.is_file else None)
            self.reads_output = reads_output
            return "/dev/fd/63" if part.is_file else output.rstrip("\n")
        if isinstance(part, Arithmetic):
            for name in re.findall(r"(?<!\w)[A-Za-z_]\w*|(?<=\$)[0-9*-]", part.text):
                if not _NUMBER.fullmatch(self.value_of(name)):
                    self.report.unknown("arithmetic on a value that is known only when it runs")
                elif name in self.variables:
                    self.variables[name] = "1"
            return "1"
        value = self._variable(part)
        self._spend(len(value))
        return value

    def _variable(self, part: Variable) -> str:
        value, operand = self.value_of(part.name), self._text(part.operand)
        if not part.operator or part.operator.endswith("?"):
            return value
        if part.operator == "length":
            return "1"
        if part.operator == ":-" and UNKNOWN not in value:
            return value or operand
        if part.operator == "%" and re.fullmatch(r"\.(\w+|\*)", operand):
            stem, suffix = posixpath.splitext(value)
            return stem if fnmatchcase(suffix, operand) else value
        if part.operator == "##" and operand == "*/":
            return UNKNOWN if UNKNOWN in value else posixpath.basename(value)
        return UNKNOWN


def _start(word: Word) -> str:
    if isinstance(word, str):
        return word
    return word[0].text if isinstance(word[0], Text) and not word[0].quoted else ""


def _steers_in_lower_case(name: str) -> bool:
    return bool(globs("variables", "lower_case").match(name))
