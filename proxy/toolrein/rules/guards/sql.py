"""The `sql` guard: one statement, of an allowed kind, on allowed tables."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from toolrein.rules.guards.check import Check, NotEmpty
from toolrein.rules.sections import Section
from toolrein.rules.values import Name, Names, NotOneOf, OneOrMany, Written, word

READ_ONLY = ("select", "explain", "show", "describe")
STATEMENT_KINDS = (*READ_ONLY, "insert", "update", "delete", "merge", "create", "alter", "drop", "truncate")
MAX_SQL_CHARS = 20_000
_OPTION = r"(?:analy[sz]e|verbose|extended|query\s+plan|format\s*=\s*\w+)"
_EXPLAIN = re.compile(rf"explain\b\s*(?:\((?!\s*(?:select|table)\b)[\w\s,]*\)\s*|(?:{_OPTION}\s+)*)", re.I)
_NAME = r'(?:\w+|`\w+`|"\w+")'
_TABLE = rf"(?P<table>{_NAME}(?:\.{_NAME}){{0,2}})"
_LIKE = r"(?:\s+like\s+'[\w%. -]*')?"
# Parsers keep these as loose text, so they get a small grammar of their own.
_DESCRIBE = re.compile(rf"desc(?:ribe)?\s+(?:table\s+)?{_TABLE}", re.I)
_SHOW_TABLE = re.compile(
    r"show\s+(?:create\s+(?:table|view)|(?:full\s+)?(?:columns|fields|index|indexes|keys)\s+(?:from|in))"
    rf"\s+{_TABLE}{_LIKE}",
    re.I,
)
_SHOW_NAMES = re.compile(rf"show\s+(?:full\s+)?(?:tables|databases|schemas){_LIKE}", re.I)
_SHOW_OTHER = re.compile(rf"show(?:\s+{_NAME}(?:\.{_NAME})?){{1,5}}{_LIKE}", re.I)
COMMENT = "holds a comment; remove it"
_AMBIGUOUS = (
    "holds quoting that databases read differently; "
    "use plain '...' strings, and write a quote inside one as ''"
)
_PLAIN = r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+\""""
_SINGLE_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
_DOUBLE_ESCAPED = r'"(?:[^"\\]|\\.|"")*+"'
_BACKTICKS = r"`[^`]*+`"

_QUOTING_STYLES = (
    f"{_PLAIN}|{_BACKTICKS}",  # SQLite, and MySQL with NO_BACKSLASH_ESCAPES
    f"{_SINGLE_ESCAPED}|{_DOUBLE_ESCAPED}|{_BACKTICKS}",  # MySQL
    rf'{_SINGLE_ESCAPED}|"(?:[^"]|"")*+"|{_BACKTICKS}',  # MySQL with ANSI_QUOTES
    rf"(?<=\b[eE]){_SINGLE_ESCAPED}|{_PLAIN}|{_BACKTICKS}",  # PostgreSQL
)
_HAZARDS = re.compile(
    r"""
    \$\w*+\$                                   # a dollar quote
    | \[ [^\[\]\x01]*+ \x01                    # a [name] that would end inside a string
    | \[ [^\[\]]*? \b(?:select|table)\b        # a subquery that would pass for a [name]
    | \# [^\n\x02]*+ (?:\x02 | \n\s*+\()       # a comment that would end inside a string or a call
    | (?<!:)[$@:]\w++\(                        # SQLite reads $name(...) as one parameter
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SCANNERS = [re.compile(rf"(?P<quoted>{each})|--|/\*|\#(?!>)|['\"`;]", re.DOTALL) for each in _QUOTING_STYLES]


def _dialect(text: str) -> str:
    from sqlglot.dialects.dialect import Dialects  # slow to import, and most rules name no dialect

    known = sorted(dialect.value for dialect in Dialects if dialect.value)
    if text.lower() not in known:
        raise NotOneOf(text, known)
    return text.lower()


def _spell_out_read_only(kinds: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(each for kind in kinds for each in (READ_ONLY if kind == "read_only" else [kind]))


def _sql_short_form(value: object) -> object:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and value.strip().lower() == "read_only":
        return {}
    raise NotOneOf(value, ["read_only"], "expected read_only, or keys as in {allow: [select, insert]}")


_Kind = Annotated[str, word("read_only", *STATEMENT_KINDS), Written.choice("read_only", *STATEMENT_KINDS)]
_Kinds = Annotated[tuple[_Kind, ...], OneOrMany, NotEmpty, AfterValidator(_spell_out_read_only)]


class Sql(Section):
    short_form = Written.choice("read_only")

    allow: _Kinds = Field(default=READ_ONLY, description="Kinds of statement. Absent: those that only read.")
    tables: Annotated[Names, NotEmpty] | None = Field(
        default=None, description="The tables that it may name. Absent: all."
    )
    dialect: Annotated[Name, AfterValidator(_dialect)] | None = Field(
        default=None, description="The database's dialect, such as `postgres`."
    )

    def kind_problem(self, kind: str) -> str | None:
        if kind in self.allow:
            return None
        what = kind.upper() or "this kind of statement"
        return f"may not use {what}; use only {', '.join(sorted(set(self.allow))).upper()}"

    def table_problem(self, parts: Sequence[str]) -> str | None:
        if self.tables is None:
            return None
        for table in self.tables:
            globs = table.lower().split(".")
            if len(globs) == len(parts) and all(map(fnmatchcase, map(str.lower, parts), globs)):
                return None
        return f"may not use the table {printable('.'.join(parts))}; use only {', '.join(self.tables)}"


def printable(name: str) -> str:
    return f"`{name}`" if re.fullmatch(r"[\w.$]{1,64}", name) else "(an unusual name)"


def sql_problem(value: str, setting: Sql) -> str | None:
    """Say why a query is refused, or return None if it passes."""
    if len(value) > MAX_SQL_CHARS:
        return f"is longer than {MAX_SQL_CHARS} characters; send a shorter query"
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", value):
        return "holds a control character; remove it"
    query = value.removeprefix("\ufeff").lstrip().rstrip("; \t\r\n")
    if not query:
        return "holds no statement"
    if setting.dialect is None and (problem := quoting_problem(query)):
        return problem

    from toolrein.rules.guards.sql_tree import statement_problem  # loads sqlglot

    if explain := _EXPLAIN.match(query):
        if problem := setting.kind_problem("explain"):
            return problem
        query = query[explain.end() :]  # ANALYZE runs the statement, so judge it as if it ran.
    elif re.match(r"(?:show|desc|describe)\b", query, re.I):
        kind = "show" if query[0] in "sS" else "describe"
        if named := _DESCRIBE.fullmatch(query) or _SHOW_TABLE.fullmatch(query):
            parts = re.findall(r"\w+", named["table"])
            return setting.kind_problem(kind) or setting.table_problem(parts)
        if _SHOW_NAMES.fullmatch(query) or (
            setting.tables is None and _is_plain_show(query, setting.dialect)
        ):
            return setting.kind_problem(kind)
        return setting.kind_problem(kind) or "cannot be checked; use SHOW TABLES or DESCRIBE with one table"
    return statement_problem(query, setting)


def _is_plain_show(query: str, dialect: str | None) -> bool:
    # SQL Server has no SHOW, and would take the word for a procedure's name.
    return dialect not in ("tsql", "fabric") and _SHOW_OTHER.fullmatch(query) is not None


def quoting_problem(query: str) -> str | None:
    """Say why engines could disagree on what is quoted in a statement, given without its last semicolon."""
    layouts = set()
    for scanner in _SCANNERS:
        spans = []
        for match in scanner.finditer(query):
            if match["quoted"]:
                spans.append(match.span())
            elif match[0] == ";":
                return "holds more than one statement; send one at a time"
            elif match[0] in "'\"`":
                break  # An unclosed quote: this engine would run nothing.
            else:
                return COMMENT
        else:
            layouts.add(tuple(spans))
    if not layouts:
        return "holds a quote that is never closed"
    return None if len(layouts) == 1 and _is_plain(query, layouts.pop()) else _AMBIGUOUS


def _is_plain(query: str, spans: tuple[tuple[int, int], ...]) -> bool:
    """Rule out the quotes that only some engines have: $$, [name], `name`, q'' and triple quotes."""
    code = list(query)
    for start, end in spans:
        quoted = query[start:end]
        if quoted[0] == "`" and re.search(r"""['";(#]|--|/\*""", quoted):
            return False
        if re.search(r"\b[nN]?[qQ]$", query[max(start - 3, 0) : start]) or re.match(r'"""', quoted):
            return False
        # Keep a trace of what would end a [name] or a MySQL # comment inside this string.
        code[start:end] = [{"]": "\1", "\n": "\2"}.get(char, "'") for char in quoted]
    return not _HAZARDS.search("".join(code))


_Setting = Annotated[Sql, BeforeValidator(_sql_short_form)]
CHECKS = [
    Check(
        "sql",
        _Setting,
        "`read_only`, or what a statement may do.",
        sql_problem,
        "is not an allowed SQL statement",
        effort=1024,
    )
]
