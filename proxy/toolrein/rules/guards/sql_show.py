"""SHOW, DESCRIBE and PRAGMA. Parsers keep these as loose text, so they get a small grammar of their own."""

import re

from toolrein.rules.guards.sql import Sql

_NAME = r'(?:\w++|`[\w -]+`|"[\w -]+"|\[[\w -]+\])'
_DOTTED = rf"{_NAME}(?:\.{_NAME}){{0,2}}"
_TABLE = rf"(?P<table>{_DOTTED})"
_TEXT = r"'[\w%.*|@ -]*'"
_LIKE = rf"(?:\s+i?like\s+{_TEXT})?"
_DESCRIBE = re.compile(
    rf"(?:desc|describe|summarize)\s+(?:(?:table|view|extended|formatted|detail|history)\s+){{0,2}}{_TABLE}",
    re.I,
)
_SHOW_TABLE = re.compile(
    r"show\s+(?:create\s+(?:table|view)|partitions"
    rf"|(?:full\s+)?(?:columns|fields|index|indexes|keys)\s+(?:from|in)(?:\s+table)?)\s+{_TABLE}{_LIKE}",
    re.I,
)
_SHOW_NAMES = re.compile(
    rf"show\s+(?:(?:full|all|terse)\s+)?(?:tables|views|databases|schemas|catalogs){_LIKE}"
    rf"(?:\s+(?:from|in)\s+(?:(?:schema|database)\s+)?{_DOTTED})?{_LIKE}",
    re.I,
)
_SHOW_OTHER = re.compile(
    rf"show(?:\s+{_DOTTED}){{1,8}}?(?:\s+for\s+{_TEXT}(?:@{_TEXT})?)?{_LIKE}(?:\s+in(?:\s+{_DOTTED}){{1,2}})?"
    rf"(?:\s+where\s+{_NAME}(?:\s*(?:=|!=|<>|<|>)\s*|\s+like\s+)(?:{_TEXT}|\d+))?",
    re.I,
)
# ClickHouse can write what it shows to a file, and SQL Server starts a new statement at any such word.
_MORE_THAN_SHOW = re.compile(
    r"\b(?:into|select|insert|update|delete|drop|alter|truncate|exec|execute|shutdown|kill|set|use|dbcc"
    r"|grant|revoke|deny|backup|restore|reconfigure|nextval)\b",
    re.I,
)
_PRAGMA = re.compile(
    rf"pragma\s+(?:(?P<schema>{_NAME})\.)?(?P<name>\w+)"
    rf"(?:\s*\(\s*(?P<table>{_DOTTED}|'[\w. -]+')\s*\))?",
    re.I,
)
# With a value, any other pragma sets it. Some act even without one, such as `optimize`.
_PRAGMAS_ON_A_TABLE = """
    table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list foreign_key_check
    integrity_check quick_check storage_info show
"""
_PRAGMAS_OF_NAMES = "table_list database_list show_tables show_databases"
_PRAGMAS_THAT_REPORT = """
    application_id auto_vacuum busy_timeout cache_size collation_list compile_options data_version encoding
    foreign_keys freelist_count function_list journal_mode locking_mode max_page_count mmap_size module_list
    page_count page_size pragma_list query_only recursive_triggers schema_version synchronous temp_store
    user_version wal_autocheckpoint show_tables_expanded database_size version platform functions collations
"""


def about_problem(query: str, allowed: Sql) -> str | None:
    """Judge a statement, given without comments, that asks about the database."""
    kind = "show" if query[:2].lower() == "sh" else "describe"
    if problem := allowed.kind_problem(kind):
        return problem
    if query[0] in "pP":
        return _pragma_problem(query, allowed)
    if named := _DESCRIBE.fullmatch(query) or _SHOW_TABLE.fullmatch(query):
        parts = _parts(named["table"])
        return allowed.source_problem(parts) or allowed.table_problem(parts)
    if _SHOW_NAMES.fullmatch(query):
        return None
    # SQL Server has no SHOW, and would take the word for a procedure's name.
    is_open = allowed.tables is None and allowed.dialect not in ("tsql", "fabric")
    if is_open and _SHOW_OTHER.fullmatch(query) and not _MORE_THAN_SHOW.search(re.sub(_TEXT, "", query)):
        return allowed.source_problem(_parts(query.split(maxsplit=1)[1])[-3:]) if "'" not in query else None
    return "cannot be checked; use SHOW TABLES or DESCRIBE with one table"


def _pragma_problem(query: str, allowed: Sql) -> str | None:
    if pragma := _PRAGMA.fullmatch(query):
        name = pragma["name"].lower()
        if pragma["table"]:
            if name in _PRAGMAS_ON_A_TABLE.split():
                parts = _parts(pragma["schema"] or "") + _parts(pragma["table"])
                return allowed.source_problem(parts) or allowed.table_problem(parts)
        elif name in _PRAGMAS_OF_NAMES.split() or (
            allowed.tables is None and name in (_PRAGMAS_ON_A_TABLE + _PRAGMAS_THAT_REPORT).split()
        ):
            return None
    return "may use only a PRAGMA that reads, such as table_info(name); use that, or SELECT"


def _parts(name: str) -> list[str]:
    return [part.strip("`\"'[]") for part in name.split(".") if part]
