"""The `sql` guard: one statement, of an allowed kind, on allowed tables."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from toolrein.rules.guards.check import Check, NotEmpty
from toolrein.rules.guards.sql_functions import is_harmless
from toolrein.rules.guards.sql_text import Unreadable, from_first_word, without_comments
from toolrein.rules.sections import Section
from toolrein.rules.values import Name, Names, NotOneOf, OneOrMany, Written, word

READ_ONLY = ("select", "explain", "show", "describe")
STATEMENT_KINDS = (*READ_ONLY, "insert", "update", "delete", "merge", "create", "alter", "drop", "truncate")
MAX_SQL_CHARS = 20_000
_OPTION = (
    r"(?:analy[sz]e|verbose|extended|formatted|cost|codegen|(?:query\s+)?plan|syntax|ast|pipeline|estimate"
    r"|using\s+(?:text|json|tabular)|(?:format|indexes|actions|header)\s*=\s*\w+)"
)
_QUERY = r"(?:select|with|from|values)\b"
_EXPLAIN = re.compile(rf"explain\b\s*(?:\((?!\s*(?:{_QUERY}|table\b))[\w\s,]*\)\s*|(?:{_OPTION}\s+)*)", re.I)
_DESCRIBE_QUERY = re.compile(rf"(?:desc|describe|summarize)\s+(?:query\s+)?(?=\(?\s*{_QUERY})", re.I)
_ABOUT = re.compile(r"(?:show|desc|describe|summarize|pragma)\b", re.I)
_FILE_ENDINGS = re.compile(
    r"[ct]sv|parquet|(?:nd|geo)?json|jsonl|gz|zst|xlsx?|avro|arrows?|orc|lance|vortex|shp|gpkg|fgb"
    r"|d?db|duckdb|sqlite3?|txt|tbl",
    re.I,
)
_FILE_FORMATS = re.compile(r"csv|json|parquet|orc|text|avro|delta|binaryfile|xml|dfs", re.I)
# These are spelt like tables, and read the server's files.
_FILE_TABLES = {"fsdir", "zipfile", "pg_file_settings", "pg_hba_file_rules", "pg_ident_file_mappings"}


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
    functions: Names = Field(default=(), description="More functions that it may call, as names or globs.")

    def kind_problem(self, kind: str) -> str | None:
        if kind in self.allow:
            return None
        what = kind.upper() or "this kind of statement"
        return f"may not use {what}; use only {', '.join(sorted(set(self.allow))).upper()}"

    def table_problem(self, parts: Sequence[str]) -> str | None:
        if self.tables is None or _is_listed(parts, self.tables):
            return None
        return f"may not use the table {printable('.'.join(parts))}; use only {', '.join(self.tables)}"

    def source_problem(self, parts: Sequence[str]) -> str | None:
        """Refuse a table's name that the engine may take for a file, or for a table on another server."""
        is_file = any(re.search(r"[./\\:@]", part) or part.lower() in _FILE_TABLES for part in parts)
        if len(parts) > 1 and self.dialect in (None, "duckdb", "clickhouse"):
            is_file |= bool(_FILE_ENDINGS.fullmatch(parts[-1]))
        if len(parts) > 1 and self.dialect in (None, "spark", "spark2", "databricks", "drill"):
            is_file |= bool(_FILE_FORMATS.fullmatch(parts[0]))
        is_remote = len(parts) > 3 and self.dialect in (None, "tsql", "fabric")
        return "reads a file or an address as a table; name a table" if is_file or is_remote else None

    def call_problem(self, name: str) -> str | None:
        names_table = self.tables is not None and name.startswith("pragma_")
        if (is_harmless(name, self.dialect) and not names_table) or _is_listed(
            name.split("."), self.functions
        ):
            return None
        return f"calls {printable(name)}, which is not known to be free of side effects; use common functions"


def _is_listed(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(
        len(globs) == len(parts) and all(map(fnmatchcase, map(str.lower, parts), globs))
        for globs in (pattern.lower().split(".") for pattern in patterns)
    )


def printable(name: str) -> str:
    return f"`{name}`" if re.fullmatch(r"[\w.$]{1,64}", name) else "(an unusual name)"


def sql_problem(value: str, setting: Sql) -> str | None:
    """Say why a query is refused, or return None if it passes."""
    if len(value) > MAX_SQL_CHARS:
        return f"is longer than {MAX_SQL_CHARS} characters; send a shorter query"
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", value):
        return "holds a control character; remove it"
    try:
        return _text_problem(from_first_word(value.removeprefix("\ufeff").lstrip("; \t\r\n")), setting)
    except Unreadable as error:
        return str(error)


def _text_problem(query: str, setting: Sql) -> str | None:
    from toolrein.rules.guards.sql_show import about_problem
    from toolrein.rules.guards.sql_tree import statement_problem  # loads sqlglot

    if setting.dialect is None:
        query = without_comments(query)
    if not query.strip("; \t\r\n"):
        return "holds no statement"
    if prefix := _EXPLAIN.match(query) or _DESCRIBE_QUERY.match(query):
        if problem := setting.kind_problem("explain" if prefix.re is _EXPLAIN else "describe"):
            return problem
        query = query[prefix.end() :]  # ANALYZE runs the statement, so judge it as if it ran.
    elif _ABOUT.match(query):
        return about_problem(without_comments(query), setting)
    return statement_problem(re.sub(r"(?i)^table\s", "SELECT * FROM ", query), setting)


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
