"""Reads one command by what the catalogue knows of its program: its subcommand, options and operands."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from toolrein.policy.effects import languages
from toolrein.policy.effects.catalogue import Entry, globs, table
from toolrein.policy.effects.places import PATH_ROLES
from toolrein.policy.effects.report import UNKNOWN
from toolrein.rules.effects import KINDS, Usage

if TYPE_CHECKING:
    from toolrein.policy.effects.scripts import Shell

_PLAIN_NAME = re.compile(r"[\w.+:-]{1,32}")
_VERSIONED = re.compile(r"(?<=[a-z+])-?[0-9][0-9.]*$|\.(exe|cmd|bat)$")
_SCRIPT_FILE = re.compile(r".+\.(py|[cm]?[jt]sx?|rb|sh|php|pl)")
_URL = re.compile(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:", re.IGNORECASE)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_TAKE_THE_REST = ("command", "module", "program", "subcommand")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_MAKE_RUNS = re.compile(r"^[\w.]+(?:!=|[:+?]*=.*[$`;|&\n])", re.DOTALL)
_REVISION = re.compile(
    r"--(?:short(?:=\d+)?|abbrev-ref|verify|quiet)|-q|(?:origin/)?(?:HEAD|main|master)[~^\d]*|@\{u\w*\}"
)
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "source", ".")


class Invocation:
    """One run of a program. `stdin` is its input's text, or None if nothing is piped to it."""

    def __init__(self, shell: "Shell", stdin: str | None) -> None:
        self.shell = shell
        self.report = shell.report
        self.stdin = stdin
        self.name = ""  # with its subcommand
        self.values: list[tuple[str, str, str]] = []  # each option given: its name, meaning and value
        self.operands: list[str] = []
        self.variants: list[Usage] = []
        self.rest_role: Usage | None = None  # set by an option such as `python -m`
        self.after_dashes: int | None = None  # how many operands came before `--`
        self.output = UNKNOWN
        self.arguments: Sequence[str] = ()
        self.kind = ""
        self.rewrites = False  # whether it changes the files that it is given

    def run(self, argv: Sequence[str]) -> str:
        self.arguments = argv[1:]
        entry = self._program(argv[0], argv[1:])
        if entry is None:
            return UNKNOWN
        self.name = entry.name
        if entry.name == "find":
            return self._find(argv[1:])
        if entry.name == "tar" and argv[1:] and not argv[1].startswith("-"):
            argv = [argv[0], "-" + argv[1], *argv[2:]]
        entry = self._read(entry, argv[1:])
        if argv[-1] in ("--help", "--version") and len(argv) == entry.name.count(" ") + 2:
            self.report.add("read", "")
            return UNKNOWN
        self._apply(entry)
        return self.output

    def _program(self, written: str, arguments: Sequence[str]) -> Entry | None:
        folder, slash, name = written.rpartition("/")
        catalogue = self.shell.catalogue
        entry = None if " " in name else catalogue.get(name) or catalogue.get(_VERSIONED.sub("", name[:64]))
        entry = entry or (catalogue.get("mkfs") if name.startswith("mkfs.") else None)
        if slash and folder not in table("places")["programs"]:
            self._run_file(written, by_shell=True)
        elif not entry and _SCRIPT_FILE.fullmatch(name):
            self._run_file(written, by_shell=False)
        elif not entry:
            self.report.unknown(
                f"running `{name}`"
                if _PLAIN_NAME.fullmatch(name)
                else "running a program whose name is computed"
            )
            return None
        if not entry:
            self._arguments(name, arguments)
        return entry

    def _run_file(self, written: str, by_shell: bool) -> None:
        places = self.shell.places
        for folder in self.shell.folders:
            path = places.resolve(written, folder)
            if written == "-" or not places.is_inside(path) or re.search("[*?]", written):
                self.report.unknown("running code that is not a file of the project")
            elif by_shell and path in self.shell.written:
                self.report.unknown("running a script that this call writes")
        if re.search(r"@(latest|v?[0-9])|^[\w-]+\.(com|org|io|dev)/", written):
            self.report.add("add_package", f"running `{self.name}` on a package")
        self.shell.touch("path", written)
        self.report.add("build", "")
        if "test" not in written:
            self._task(posixpath.basename(written), f"running `{written}`", ("publish", "discard"))

    def _read(self, entry: Entry, arguments: Sequence[str]) -> Entry:
        """Sort the words into options and operands, and return the entry of the subcommand."""
        catalogue, operands = self.shell.catalogue, self.operands
        rest = list(reversed(arguments))
        previous = ""
        while rest:
            word = rest.pop()
            if self.after_dashes is None and len(word) > 1 and word[0] == "-":
                if word == "--":
                    self.after_dashes = len(operands)
                else:
                    self._option(entry, word, rest)
                previous = word
                continue
            if previous and rest and not operands:
                self._read_past(entry, previous, word, rest)
            previous = ""
            if not operands and entry.name in catalogue.parents:
                if child := None if " " in word else catalogue.get(f"{entry.name} {word}"):
                    entry, self.name, self.variants, self.after_dashes = child, child.name, [], None
                    continue
                if word.startswith("+"):  # a toolchain
                    continue
            if word.startswith(UNKNOWN) and not entry.is_plain and self.after_dashes is None:
                self.report.unknown(f"running `{entry.name}` with a word that is known only when it runs")
            operands.append(word)
            roles = self._roles(entry)
            role = roles[min(len(operands), len(roles)) - 1]
            if role in _TAKE_THE_REST or (role == "assignment" and "=" not in word):
                operands += reversed(rest)
                break
        return entry

    def _read_past(self, entry: Entry, option: str, word: str, rest: list[str]) -> None:
        """An option that we do not know may take a value, and then the command comes one word later."""
        if option in entry.options or "=" in option or option == "--" or option.startswith("--no-"):
            return
        is_wrapper = self._roles(entry)[0] in ("command", "assignment") and len(option) != 2
        start = [] if is_wrapper else entry.name.split()
        acts_anyway = entry.program.does in ("push", "system") and self.shell.catalogue.get(
            f"{entry.name} {word}"
        )
        if self.shell.catalogue.get(" ".join([*start, rest[-1]])) or (acts_anyway and rest[-1][:1] != "-"):
            self.shell.run_words([*start, *reversed(rest)], self.stdin)

    def _roles(self, entry: Entry) -> tuple[str, ...]:
        usage = self._setting(entry, "operands") if self.variants or self.rest_role else entry.program
        return usage.operands or ("path",)

    def _option(self, entry: Entry, word: str, rest: list[str]) -> None:
        options = entry.options
        name, equals, value = word.partition("=")
        if UNKNOWN in name[:3] or (UNKNOWN in name and word[1] == "-"):
            self.report.unknown(f"running `{entry.name}` with a word that is known only when it runs")
        if not entry.clusters and name not in options and name[1:] in options:
            name = name[1:]
        if name in options and (len(name) > 2 or not equals or not entry.clusters):
            self._take(entry, name, value if equals else None, rest)
        elif word[1] == "-":
            if name.startswith("--no-") and (
                undone := [each for each in entry.variants if each.startswith("--" + name[5:])]
            ):
                self.variants = [each for each in self.variants if each is not entry.variants[undone[0]]]
            # Many programs accept any start of a long option's name.
            longer = [each for each in options if each.startswith(name) and options[each][1] != "text"]
            for each in longer if len(name) > 3 else ():
                if each not in entry.variants or entry.variants[each].does not in ("read", "git"):
                    self._take(entry, each, value if equals else None, rest[-1:])
            if equals and not longer:
                self.values.append((name, "stray", value))
        elif entry.clusters:
            for n in range(1, min(len(word), 24)):
                if "-" + word[n] in options and self._take(entry, "-" + word[n], word[n + 1 :] or None, rest):
                    break
        elif word[1].isupper() and word[:2] in options:  # as in -I/usr/include
            self._take(entry, word[:2], word[2:], rest)
        else:
            self.values.append((name, "stray", value if equals else word[2:]))

    def _take(self, entry: Entry, spelling: str, value: str | None, rest: list[str]) -> bool:
        """Record an option, and say whether it takes a value."""
        name, meaning = entry.options[spelling]
        if spelling in entry.variants:
            self.variants.append(entry.variants[spelling])
        if not meaning or meaning in KINDS:
            self.values.append((name, meaning, ""))
            return False
        if meaning == "pair":  # a name and a value
            del rest[-2:]
        elif meaning in _TAKE_THE_REST:
            self.operands += [*([value] if value else []), *reversed(rest)]
            self.rest_role = Usage(operands=(meaning,))
            rest.clear()
        elif value is not None or rest:
            if (
                value is None
                and rest[-1] in entry.options
                and meaning == "text"
                and entry.options[rest[-1]][1] in KINDS
                and name != "--message"
            ):
                return True  # its value may be optional, so the next word may be an option
            self.values.append((name, meaning, rest.pop() if value is None else value))
        return True

    def _setting(self, entry: Entry, key: str) -> Usage:
        """The last of the entry's variants that was given and sets the key, else the entry."""
        if self.rest_role and key == "operands":
            return self.rest_role
        for variant in reversed(entry.program.when.values()) if self.variants else ():
            if getattr(variant, key) and any(variant is each for each in self.variants):
                return variant
        return entry.program

    def _apply(self, entry: Entry) -> None:
        operands = self.operands
        program, variants = entry.program, self.variants
        kind = (self._setting(entry, "does") if variants else program).does or "read"
        if not operands and not (variants and any(each.does for each in variants)):
            kind = self._setting(entry, "bare").bare or kind
        if operands and entry.name in self.shell.catalogue.parents and kind not in ("read", "build"):
            self.name += f" {operands[0]}" if _PLAIN_NAME.fullmatch(operands[0]) else f" {UNKNOWN}"
        roles = self._roles(entry)
        if kind == "push" and entry.name == "gh api":  # with GET, its fields are a query
            methods = {value.upper() for _, meaning, value in self.values if meaning == "method"}
            kind = "read_remote" if methods == {"GET"} else kind
        self.kind = kind
        self.report.add(kind, f"running `{self._title(entry, roles) if kind != 'read' else self.name}`")
        if kind == "build":
            words = table("tasks")
            self.rewrites = entry.name in words["formatters"] or any(
                each in words["rewrites"] for each in self.arguments
            )
            if entry.name in ("make", "gmake") and any(map(_MAKE_RUNS.match, self.arguments)):
                self.report.unknown("a variable for `make` that may hold a command")
        if len(self.values) > 3:
            self.report.spend(len(self.values) // 4)
        if self.variants and any(each.does == "edit" for each in self.variants):  # in place
            self.rewrites = True
            roles = tuple("output" if role == "input" else role for role in roles)
            if roles[0] == "sed" and operands[:1] == [""]:  # BSD's empty suffix
                del operands[0]
        if len(self.values) > 1:
            self.values.sort(key=lambda each: each[1] != "folder")
        for name, meaning, value in self.values:
            if meaning in KINDS:
                self.report.add(meaning, f"running `{self.name} {name}`")
            elif meaning == "stray":
                if roles[-1] != "text" or kind == "build":
                    self._path(value)
            elif name == "-L" and self.name.startswith("git "):  # lines, then perhaps their file
                if ":" in value:
                    self._value(meaning, value.rpartition(":")[2])
            elif meaning and meaning != "text":
                self._value(meaning, value)
        last = (self._setting(entry, "last") if variants else program).last
        if last and last.startswith("output"):
            targets = [value for name, _, value in self.values if name == "--target-directory"]
            self._transfer(operands if targets else operands[:-1], targets[-1:] or operands[-1:])
            last = None if targets else last
        last = last if len(operands) > 1 else None
        for n, operand in enumerate(operands):
            role = last if last and n == len(operands) - 1 else roles[min(n, len(roles) - 1)]
            if role == "assignment" and "=" not in operand:
                role = "command"
            if role in _TAKE_THE_REST:
                self._hand_over(role, operands[n:])
                return
            if role == "revision":
                self._revision(operand, n)
            elif role != "text":
                self._value(role, operand)
        if roles == ("assignment",) and operands:
            self.report.add("environment", f"running `{self.name}`")
        if len(operands) < len(roles) and roles[-1] in ("tree", "output_tree") and self.stdin is None:
            self.shell.touch(roles[-1], ".")
        if len(operands) < len(roles) and roles[-1] in ("sql", "patch") and self.stdin is not None:
            self._value(roles[-1], self.stdin)
        if not operands and self.stdin is not None and roles[0] == "program" and not self.variants:
            self._code_from_input()
        elif kind in ("build", "restore", "git") and self.shell.folders != (self.shell.places.project,):
            self.shell.touch("path", ".")
        if self.shell.reads_output and (prints := self._setting(entry, "prints").prints):
            self.output = self._printed(prints, roles)

    def _title(self, entry: Entry, roles: Sequence[str]) -> str:
        """What a grant covers. Where we cannot tell which words choose the action, it is all up to a path."""
        known = entry.name.split()
        is_open = len(known) == 1 or entry.name in self.shell.catalogue.parents
        if not is_open or roles != ("text",) or not self.operands or self.kind in ("unknown", "machine"):
            return self.name
        words = [known[0], *self.arguments]
        if entry.name in ("gh pr", "gh issue") and words[:3] == self.name.split():
            return self.name
        for n in range(len(known) + 1, len(words)):
            if re.match(r"[./~]|\w+://", words[n]) and not words[n - 1].startswith("-"):
                return shlex.join(words[:n]) + " …"
        return shlex.join(words)

    def _transfer(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Copy, link or move files to a target, which may be a folder."""
        shell = self.shell
        for target in targets:
            for source in sources:
                name = posixpath.basename(source.rstrip("/")) or "."
                shell.write(f"{target.rstrip('/')}/{name}")
                if self.name != "mv":
                    continue
                if not shell.is_inside(source):
                    shell.touch("removed", source)
                elif not shell.is_inside(target):  # the project loses it
                    is_file = re.search(r".\.\w+$", name) and not source.endswith("/")
                    shell.touch("removed" if is_file else "removed_tree", source)

    def _code_from_input(self) -> None:
        if self.name.startswith("python"):
            self._value("python", self.stdin or UNKNOWN)
        else:
            self.report.unknown(f"running `{self.name}` on code from its input")

    def _printed(self, prints: str, roles: Sequence[str]) -> str:
        shell = self.shell
        paths = [each for n, each in enumerate(self.operands) if roles[min(n, len(roles) - 1)] in PATH_ROLES]
        if prints == "input":
            stdin = UNKNOWN if paths or self.stdin is None else self.stdin
            # A filter keeps a list of files a list of files, but may cut any other text.
            return (
                stdin
                if (self.name == "cat" and not self.values) or re.fullmatch(r"\S*\*\S*|1", stdin)
                else UNKNOWN
            )
        if prints == "files":
            return (
                "\n".join(
                    each if "*" in each else f"{each}\n{each}/*" if "." in each[1:] else f"{each}/*"
                    for each in paths
                )
                or "./*"
            )
        if prints == "operands":
            text = " ".join(self.operands)
            if self.name in ("dirname", "basename"):
                cut = posixpath.dirname if self.name == "dirname" else posixpath.basename
                return UNKNOWN if UNKNOWN in text or not text else cut(self.operands[0]) or "."
            return UNKNOWN if "\\" in text else text
        if prints == "word":
            return self._word()
        known = {"folder": shell.folders[0], "project": shell.places.project}
        return known.get(prints, "/tmp/tmp.1")

    def _word(self) -> str:
        """A number or a name stands as `1`, unless the program's arguments choose its text."""
        if self.name == "date" and self.operands:
            form = self.operands[-1].removeprefix("+")
            if re.search(r"[/\s]|\.\.|\0|%[^a-zA-Z]*[nt]", form):
                return UNKNOWN
            return re.sub(r"%[-_^:0-9]*[a-zA-Z]", "1", form)
        if self.name == "seq" and not all(re.fullmatch(r"[0-9.]+|-w", each) for each in self.arguments):
            return UNKNOWN
        if self.name == "git rev-parse":  # it repeats what it does not understand
            given = self.arguments[self.arguments.index("rev-parse") + 1 :]
            return "1" if all(map(_REVISION.fullmatch, given)) else UNKNOWN
        return "1"

    def _hand_over(self, role: str, argv: list[str]) -> None:
        """The rest of the words are another program, a module or a file of code, and its arguments."""
        shell = self.shell
        if self.name == "xargs":
            marker = next((value for name, _, value in self.values if name == "-I"), None)
            items = (self.stdin or UNKNOWN).split() or [UNKNOWN]
            if marker:
                for item in items:
                    self.report.spend()
                    shell.run_words([word.replace(marker, item) for word in argv])
            else:
                shell.run_words([*argv, *items])
        elif role == "subcommand":
            shell.run_words([self.name.partition(" ")[0], *argv], self.stdin)
        elif role == "command" or (role == "module" and self._is_program(argv[0])):
            self.output = shell.run_words(argv, self.stdin)
        elif argv[0] == "-":
            self._code_from_input()
        else:
            if role == "module":
                self._value("task", argv[0])
            else:
                self._run_file(argv[0], by_shell=self.name in _SHELLS)
                if entry := shell.catalogue.get(posixpath.basename(argv[0])) if "." in argv[0] else None:
                    shell.run_words([entry.name, *argv[1:]], self.stdin)
                    return
            self._arguments(argv[0], argv[1:])

    def _arguments(self, program: str, arguments: Sequence[str]) -> None:
        """The arguments of the project's own code. The first may name a task."""
        if arguments and arguments[0].isalpha():
            self._task(arguments[0], f"running `{program} {arguments[0]}`", ("publish", "discard"))
        for argument in arguments:
            self._path(argument)

    def _is_program(self, name: str) -> bool:
        """Whether a module or task is a known program. Of those, tasks share only the everyday names."""
        entry = self.shell.catalogue.get(name) or self.shell.catalogue.get(name.partition(".")[0])
        return entry is not None and name not in table("tasks")["everyday"]

    def _value(self, role: str, value: str) -> None:
        shell, running = self.shell, f"running `{self.name}`"
        if role in KINDS:
            self.report.add(role, running)
        elif role == "path":
            self._path(value)
        elif role == "package":
            if value.startswith((".", "/")) and not value.endswith((".whl", ".gz", ".zip")):
                self._path(value.partition("[")[0])
            else:
                self.report.add("add_package", running)
        elif role == "upload":
            self.report.add("network", f"sending data with `{self.name}`")
            if sent := re.search(r"[@<]([^;]+)|^[^=]+$", value[:1024]):
                shell.touch("input", sent[1] or value)
            if UNKNOWN in value:
                self.report.unknown("sending data that is known only when it runs")
        elif role == "patch":
            for path in languages.patched(value) if "\n" in value or UNKNOWN in value else ():
                self.report.spend()
                shell.touch("output", path.strip())
            if "\n" not in value:
                shell.touch("input", value)
        elif role == "makefile":
            self._run_file(value, by_shell=True)
        elif role == "folder":
            shell.enter(value)
        elif role == "pattern":
            if not value.startswith("!"):
                shell.touch("input", value)
        elif role in PATH_ROLES:
            if role == "tree" and ":" in value and self.name.startswith("git "):
                value = value.partition(":")[2]  # a file at a revision
            if role == "output" and self.kind != "build" and self.name not in ("chmod", "mkdir", "touch"):
                shell.write(value)
            elif value != "-":
                shell.touch(role, value)
        elif role == "script":
            self.output = shell.run_text(value, self.stdin)
        elif role == "assignment":
            shell.assign(*value.partition("=")[::2])
            shell.variables[value.partition("=")[0]] = UNKNOWN
        elif role == "task":
            self._path(value)
            name, equals, setting = value.partition("=")
            if equals:
                shell.assign(name, setting)
                shell.variables[name] = UNKNOWN
            elif not self._is_filter(value):
                self._task(value, f"running `{self.name} {value}`", ("publish", "discard", "system"))
        elif role == "url" or (role == "remote" and (_URL.match(value) or re.search(r"^[./~]|:|\0", value))):
            self._reach(value)
        elif role == "refspec":
            if value.startswith(("+", ":", UNKNOWN)):
                self.report.add(
                    "rewrite_history", f"running `{self.name} {'--delete' if value[0] == ':' else '--force'}`"
                )
        elif role == "git_setting":
            if value.partition("=")[0].lower() == "core.hookspath":
                self.report.add("skip_hooks", "setting git's core.hooksPath")
            elif not globs("variables", "git_settings").match(value):
                self.report.unknown("a git setting that may run a program")
        elif role == "method":
            if value.upper() not in ("GET", "HEAD"):
                self.report.add("push", f"running `{self.name} --method {value.upper()[:8]}`")
        elif role == "mode":
            if re.search(r"[+=]\w*s|^0?[2-7][0-7]{3}$|^[0-7]{2,3}[2367]$|[oa][+=]\w*w|\0", value):
                self.report.add("system", f"running `{self.name}` to give others rights")
        elif role in languages.READERS:
            reader = languages.perl if self.name == "perl" else languages.READERS[role]
            files = None if UNKNOWN in value else reader(value)
            if files is None:
                self.report.unknown(f"{running} on code that may do more than read")
            for file in files or ():
                shell.touch("input", file)

    def _path(self, word: str) -> None:
        """An argument that may name a file, which the program may read or write."""
        if word.startswith("/") and self._is_filter(word):
            return
        if self.kind == "restore" and word.startswith(("/dev/", "/proc/")):
            self.report.add("add_package", f"running `{self.name}` on a list that is not a file", "")
        if "=" in word:
            word = word.rpartition("=")[2]
        if _URL.match(word):
            self._reach(word)
        elif word and (word[0] != "-" or UNKNOWN in word) and "\n" not in word:
            self.shell.touch("output" if self.rewrites else "path", word.removeprefix("@"))

    def _is_filter(self, word: str) -> bool:
        """Whether the word only chooses tests by name, as after `--grep`."""
        self.report.spend(len(self.arguments) // 64)
        if self.arguments.count(word) != 1:
            return False
        at = self.arguments.index(word)
        return at > 0 and self.arguments[at - 1] in table("tasks")["filters"]

    def _reach(self, url: str) -> None:
        try:
            host = urlsplit(url if "://" in url else "//" + url).hostname
        except ValueError:
            host = None
        if (
            host
            and re.fullmatch(r"[\w.:-]{1,253}", host)
            and not re.search(r"[\\\s{]", url.partition("?")[0])
        ):
            self.report.add("network", f"reaching {host}")
        else:
            self.report.add("network", "reaching an address that cannot be worked out", "")

    def _task(self, name: str, action: str, kinds: Sequence[str]) -> None:
        """A task of the project is ordinary work, unless its name says otherwise."""
        words = table("tasks")
        parts = [each.lower() for each in _WORDS.findall(name[:100])]
        said = {
            word
            for before, word in zip(["", *parts], parts, strict=False)
            if not (before in words["build"] and word in words["profiles"])
        }
        for kind in kinds:
            if not said.isdisjoint(words[kind]):
                self.report.add(kind, action)
                return

    def _revision(self, word: str, position: int) -> None:
        """`git checkout` switches to a branch, but overwrites a file. The name is all there is to go by."""
        is_after_dashes = self.after_dashes is not None and position >= self.after_dashes
        looks_like_file = re.search(r"^[.:/]|/$|[*?\0]|\.[A-Za-z]\w*(?<!\.x)$", word[:256])
        if (
            position
            or is_after_dashes
            or looks_like_file
            or word.partition("/")[0] in table("tasks")["files"]
        ):
            self.report.add("discard", f"running `{self.name}` on files")

    def _find(self, arguments: Sequence[str]) -> str:
        words = list(arguments)
        while words and words[0] in ("-H", "-L", "-P", "-E", "-x", "--"):
            del words[0]
        count = next((n for n, word in enumerate(words) if word[:1] in "-(!"), len(words))
        roots, rest = words[:count] or ["."], words[count:][::-1]
        names: list[str] = []
        commands = []
        deletes, previous = False, ""
        while rest:
            word = rest.pop()
            if word in _FIND_ACTIONS:
                command: list[str] = []
                while rest and rest[-1] != ";" and not (rest[-1] == "+" and command[-1:] == ["{}"]):
                    command.append(rest.pop())
                commands.append(command)
            elif word in ("-name", "-iname", "-path", "-ipath") and rest:
                name = posixpath.basename(rest.pop())
                if previous not in ("!", "-not") and rest[-1:] != ["-prune"]:
                    names.append(name if "*" in name else name + "*")
            elif word.startswith(("-fprint", "-fls")) and rest:
                self.shell.touch("output", rest.pop())
            elif UNKNOWN in word or word == "-files0-from":
                self.report.unknown("running `find` with a word that is known only when it runs")
            deletes, previous = deletes or word == "-delete", word
        self.report.spend(len(roots) * (len(names) + 1) * (len(commands) + 1))
        found = [f"{root}/{name}" for root in roots for name in names or ["*"]]
        for root in roots:
            self.shell.touch("tree", root)
        for path in found if deletes else ():
            self.shell.touch("removed_tree", path)
        for command in filter(None, commands):
            for path in found:
                self.shell.run_words([word.replace("{}", path) for word in command])
        return UNKNOWN if commands or "-printf" in words else "\n".join(found)
