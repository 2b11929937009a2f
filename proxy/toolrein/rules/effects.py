"""The keys that judge a call by what it does: the `effects` section, and a tool's `does`."""

import posixpath
import re
from typing import TYPE_CHECKING, Annotated, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from toolrein.rules.guards import ArgGuards
from toolrein.rules.sections import Section
from toolrein.rules.values import Flag, Name, Names, OneOrMany, Written, word

# Each kind of effect, and how a message says it.
KINDS = {
    "read": "reads or searches",
    "edit": "changes the project's files",
    "build": "runs the project's own code or tools",
    "restore": "restores declared dependencies",
    "git": "changes the repository in a way that can be undone",
    "read_remote": "reads from the project's code host",
    "delete_tree": "deletes a folder or many files",
    "discard": "can discard work",
    "rewrite_history": "rewrites history",
    "skip_hooks": "skips hooks",
    "push": "changes a remote repository",
    "publish": "publishes or deploys",
    "add_package": "adds or changes packages",
    "network": "uses the network",
    "credentials": "may expose or change credentials",
    "environment": "reads the environment, or changes how programs run",
    "settings": "changes start-up files, or git, CI or agent settings",
    "read_outside": "reads outside the project",
    "write_outside": "writes outside the project",
    "system": "acts on other processes, services or data",
    "machine": "acts on the whole machine",
    "unknown": "cannot be worked out",
}
# What an operand, or an option's value, is to a program.
ROLES = (
    *("text", "names", "input", "tree", "pattern", "output", "output_tree", "removed", "removed_tree"),
    *("path", "folder", "program", "task", "url", "remote", "command", "module", "script", "assignment"),
    *("package", "makefile", "subcommand", "upload", "pair", "patch"),
    *("revision", "refspec", "git_setting", "method", "mode", "sed", "awk", "jq", "python", "sql"),
)
_OUTPUTS = ("word", "files", "input", "operands", "folder", "project", "temporary")

Kind = Annotated[str, word(*KINDS), Written.choice(*KINDS)]
Kinds = Annotated[tuple[Kind, ...], OneOrMany]
Meaning = Annotated[str, word(*ROLES, *KINDS), Written.choice(*ROLES, *KINDS)]
if TYPE_CHECKING:
    ArgPath = str
else:
    ArgPath = get_args(ArgGuards)[0]  # written as the keys of `args` are
ArgPaths = Annotated[tuple[ArgPath, ...], OneOrMany]


def _folder(text: str) -> str:
    if not re.match(r"/|[A-Za-z]:[/\\]", text):
        raise ValueError("expected an absolute path, such as /home/me/project")
    return posixpath.normpath(text.replace("\\", "/"))


def _spellings(text: str) -> str:
    if not all(each.startswith(("-", "+")) for each in text.split()):
        raise ValueError("expected an option's spellings with spaces between them, such as `-o --output`")
    return text


def _named_kind(text: str) -> str:
    if text == "unknown":
        raise ValueError("what cannot be worked out always asks, or is refused")
    return text


Spellings = Annotated[Name, AfterValidator(_spellings)]


class Usage(Section):
    """What a program does, and what its operands are."""

    short_form = Written.choice(*KINDS)

    does: Kind | None = Field(default=None, description="Its kind of effect. Absent: `read`.")
    operands: Annotated[tuple[Meaning, ...], OneOrMany] = Field(
        default=(), description="What each operand is; the last word stands for the rest. Absent: `path`."
    )
    last: Meaning | None = Field(default=None, description="What the last of several operands is.")
    bare: Kind | None = Field(default=None, description="Its kind of effect when it has no operand.")
    prints: Annotated[str, word(*_OUTPUTS), Written.choice(*_OUTPUTS)] | None = Field(
        default=None, description="What its output is, for `$(…)` and `xargs`."
    )

    @model_validator(mode="before")
    @classmethod
    def _read_bare_kind(cls, data: object) -> object:
        return {"does": data} if isinstance(data, str) else data


class Program(Usage):
    """What is known of a program, or of one of its subcommands."""

    options: dict[Spellings, Meaning] = Field(
        default={}, description="By an option's spellings: what its value is, or the effect that it adds."
    )
    when: dict[Spellings, Usage] = Field(default={}, description="What holds instead if an option is given.")
    clusters: Flag = Field(default=True, description="`false` if `-abc` is one option, as in Go and Java.")
    shares_options: Flag = Field(default=True, description="`false` if its subcommands do not take them.")


class Places(Section):
    """Globs of paths. One that starts with neither `/` nor `~` matches at any depth."""

    credentials: Names = Field(default=(), description="More places that it takes `credentials` to touch.")
    settings: Names = Field(default=(), description="More places that it takes `settings` to change.")
    ordinary: Names = Field(default=(), description="Exceptions to those two, and to the built-in ones.")
    readable: Names = Field(
        default=(), description="Places outside the project that count as inside to read."
    )
    writable: Names = Field(default=(), description="Places outside the project that count as inside.")


class Effects(Section):
    project: Annotated[Name, AfterValidator(_folder)] | None = Field(
        default=None, description="The project's folder on the agent's machine. Relative paths start there."
    )
    runs: Annotated[tuple[Annotated[Kind, AfterValidator(_named_kind)], ...], OneOrMany] = Field(
        default=("read", "edit", "build", "restore", "git", "read_remote"),
        description="The kinds of effect that need nobody. Any other asks a person.",
    )
    refuses: Kinds = Field(default=("machine",), description="The kinds of effect that nobody may approve.")
    places: Places = Field(default=Places(), description="Additions to the built-in places.")
    programs: dict[Name, Program] = Field(
        default={}, description="Programs and subcommands, such as `terraform plan`, over the built-in ones."
    )

    @model_validator(mode="after")
    def _has_one_outcome_for_a_kind(self) -> Self:
        if both := set(self.runs) & set(self.refuses):
            raise ValueError(f"`{min(both)}` would both run and be refused; set `runs` and `refuses` apart")
        return self


class Does(Section):
    """Which of a tool's arguments say what a call does."""

    script: ArgPaths = Field(default=(), description="A shell script, or a command as a list of words.")
    folder: ArgPaths = Field(default=(), description="The folder where relative paths start.")
    env: ArgPaths = Field(default=(), description="A mapping of variables that the script is given.")
    reads: ArgPaths = Field(default=(), description="A file or folder that it reads or searches.")
    matches: ArgPaths = Field(default=(), description="A glob of the files that it reads, below `reads`.")
    lists: ArgPaths = Field(default=(), description="A folder or glob whose names it lists.")
    writes: ArgPaths = Field(default=(), description="A file that it writes or removes.")
    patch: ArgPaths = Field(default=(), description="A patch in Codex's format, or a unified diff.")
    code: ArgPaths = Field(default=(), description="JavaScript that calls other tools as `tools.NAME(…)`.")

    @property
    def paths(self) -> list[str]:
        """Every argument that it names."""
        return [path for key in type(self).model_fields for path in getattr(self, key)]

    @model_validator(mode="after")
    def _names_an_action(self) -> Self:
        if len(self.paths) == len(self.folder) + len(self.env):
            raise ValueError(
                "judges nothing; name an argument under `script`, `reads` or `writes`, or remove it"
            )
        return self
