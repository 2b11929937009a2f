"""Rewrites the `sql` guard's lists of functions for PostgreSQL, DuckDB and ClickHouse from the engines' own.

Usage: python scripts/sql_catalogs.py POSTGRES_URL

It needs `psql` and the packages `duckdb` and `chdb`. An engine's marks do not tell every function that reads
a file or calls out, so read the new names in the diff before you commit them.
"""

import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "proxy/toolrein/rules/guards/sql_catalogs"

POSTGRES = """
    SELECT proname FROM pg_proc p WHERE pronamespace = 'pg_catalog'::regnamespace GROUP BY 1
    HAVING bool_and(provolatile <> 'v' AND proacl IS NULL) AND bool_or(
        NOT (proargtypes::oid[] || prorettype) && ARRAY['internal'::regtype, 'cstring'::regtype]::oid[]
        AND obj_description(p.oid, 'pg_proc') !~ '^(implementation of|I/O|less-equal|hash|deprecated|aggregate )')
"""
DUCKDB = """
    SELECT function_name FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro')
    GROUP BY 1 HAVING NOT bool_or(coalesce(has_side_effects, false))
"""
CLICKHOUSE = """
    WITH plain AS (SELECT name FROM system.functions WHERE NOT match(
        categories, '^(AI|Dictionary|Embedded Dict|Internal|Introspection|Machine Learning|Natural|Other|$)'))
    SELECT name FROM system.functions WHERE (name IN plain OR alias_to IN plain)
    AND lower(name) NOT IN (SELECT lower(name) FROM system.table_functions)
"""
# These pass the queries above, but wait, take an id, run text, read a named table or file, or are internal.
LEFT_OUT = re.compile(
    r"_.*|.*sleep.*|.*_to_xml.*|(txid_current|pg_current_xact_id)|pg_(config|stat_get|.*replication).*"
    r"|getenv|.*serialize.*|.*secret.*|icu_collate.*|(read|write)_.*|.*file.*|ai[a-z]+|timeseries.*|fuzz.*"
    r"|.*(larger|smaller)|binary_upgrade.*|index_key|invoke|get_block_size|parse_duckdb_log_message"
)


def write(dialect: str, version: str, names: Iterable[str]) -> None:
    lowered = {name.lower() for name in names}
    kept = sorted(name for name in lowered if name.isidentifier() and not LEFT_OUT.fullmatch(name))
    head = f"# From the catalog of version {version}, by scripts/sql_catalogs.py.\n"
    (FOLDER / f"{dialect}.txt").write_text(head + textwrap.fill(" ".join(kept), 110) + "\n")


def main(url: str) -> None:
    def postgres(query: str) -> list[str]:
        return subprocess.check_output(["psql", url, "-Atc", query], text=True).split()

    duckdb, chdb = import_module("duckdb"), import_module("chdb")
    write("postgres", postgres("SHOW server_version")[0], postgres(POSTGRES))
    write("duckdb", duckdb.__version__, (name for (name,) in duckdb.sql(DUCKDB).fetchall()))
    write("clickhouse", chdb.engine_version, str(chdb.query(CLICKHOUSE, "TSV")).split())


if __name__ == "__main__":
    main(sys.argv[1])
