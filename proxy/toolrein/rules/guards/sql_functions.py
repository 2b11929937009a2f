"""The words that may stand before a bracket in SQL: syntax, types and functions that only compute.

The names are in `sql_catalogs`. A function that is not listed is refused, since it may do anything.
"""

import re
from functools import cache
from importlib.resources import files

_POSTGRES, _DUCKDB = ("postgres", "postgres_more"), ("duckdb", "duckdb_more")
_CATALOGS: dict[str | None, tuple[str, ...]] = {
    None: (*_POSTGRES, *_DUCKDB, "mysql", "sqlite", "tsql", "oracle", "snowflake", "bigquery"),
    **{name: (name,) for name in ("sqlite", "oracle", "snowflake", "bigquery")},
    **dict.fromkeys(("postgres", "materialize", "risingwave"), _POSTGRES),
    **dict.fromkeys(("mysql", "doris", "starrocks", "singlestore"), ("mysql",)),
    **dict.fromkeys(("tsql", "fabric"), ("tsql",)),
    **dict.fromkeys(("spark", "spark2", "databricks", "hive"), ("spark",)),
    **dict.fromkeys(("trino", "presto", "athena", "dune"), ("trino",)),
    "redshift": (*_POSTGRES, "redshift"),
    "duckdb": _DUCKDB,
    "clickhouse": ("clickhouse", "clickhouse_more"),
}
# ClickHouse makes new aggregates with endings, as in `sumIf`.
_COMBINATOR = re.compile(r"(?:if|array|map|state|simplestate|merge|foreach|distinct|ornull|ordefault)$")


@cache
def _names(dialect: str | None) -> frozenset[str]:
    folder = files(__package__) / "sql_catalogs"
    texts = ((folder / f"{name}.txt").read_text("utf-8") for name in ("common", *_CATALOGS.get(dialect, ())))
    return frozenset(name for text in texts for name in re.sub("#.*", "", text).split())


def is_harmless(name: str, dialect: str | None) -> bool:
    name = name.removeprefix("safe." if dialect == "bigquery" else "pg_catalog.")
    if dialect is None and name in ("xmltable", "glob"):
        return False  # Oracle's can fetch a document, and DuckDB's lists files
    if dialect == "clickhouse":
        for _ in range(3):
            name = name if name in _names(dialect) else _COMBINATOR.sub("", name)
    return name in _names(dialect)
