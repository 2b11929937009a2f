import logging
import subprocess
import sys

import pytest

from support.guards import sql_problem, violations
from toolrein.rules.guards.sql import MAX_SQL_CHARS

READ = frozenset({"select", "explain", "show", "describe"})

# A harmless query, its harmful look-alike, and a word of the reason.
READS = [
    ("SELECT * FROM (VALUES (1), (2)) v(a)", "SELECT * FROM VALUES (1), secret", "VALUES"),
    ("SELECT * FROM t, LATERAL (SELECT 1) x, LATERAL unnest(a) y", "SELECT * FROM t, LATERAL u", "LATERAL"),
    ("SELECT ARRAY[ARRAY[1]]", "SELECT " + "ARRAY[" * 30 + "1" + "]" * 30, "nests"),
    ("SELECT ';' ;", "SELECT 1; DROP TABLE t", "one at a time"),
    ("SELECT '-- /* #'", "SELECT 1 /*! , sleep(9) */", "comment"),
    ("SELECT a #>> '{b}' FROM t", "SELECT a # b", "comment"),
    ("WITH c(a) AS (SELECT 1) SELECT * FROM c", "WITH c AS (DELETE FROM t RETURNING *) SELECT 1", "DELETE"),
    ("SELECT 1 UNION (SELECT 2)", "SELECT * INTO u FROM t", "INTO"),
    ("SELECT 'into outfile'", "SELECT 1 INTO OUTFILE 'x'", ""),
    ("SELECT updated FROM t", "SELECT * FROM t FOR UPDATE", "locks"),
    ("EXPLAIN (ANALYZE, FORMAT JSON) SELECT 1", "EXPLAIN ANALYZE DELETE FROM t", "DELETE"),
    ("EXPLAIN QUERY PLAN SELECT 1", "PRAGMA writable_schema = 1", "SELECT"),
    ("SELECT count(*), now()::date FROM t GROUP BY (a)", "SELECT pg_sleep(9)", "pg_sleep"),
    ("SELECT pg_catalog.lower(a) FROM t", "SELECT mine.lower(a) FROM t", "mine.lower"),
    ("SELECT sleep FROM t", 'SELECT "setval"(1, 2)', "setval"),
    ("SELECT * FROM generate_series(1, 3) g(n)", "SELECT * FROM read_csv('x')", "read_csv"),
    ('SELECT "a" FROM "t" WHERE b = $1', "SELECT * FROM 'x.csv'", "file"),
    (r"SELECT 'it\'s'", r"SELECT 'a\'; DROP TABLE t; --'", "one at a time"),
    (r"SELECT a LIKE 'b' ESCAPE '\'", r"SELECT 'a\', ', sleep(9), '\''", ""),
    ("SELECT '$$'", "SELECT $$'$$, pg_sleep(9), $$'$$", "quoting"),
    ("SELECT ARRAY['a'], b[1] FROM t", "SELECT a['], load_extension(1), [']", "quoting"),
    ("SELECT `a b` FROM `t` LIMIT 1, 2", "SELECT @a := 1", ":="),
    ("SELECT [a b] FROM [t] WHERE c = ?", "SELECT 1 DELETE FROM t", "keyword"),
    ("SHOW TABLES LIKE 'a%'", "SHOW TABLES WHERE sleep(9)", "cannot be checked"),
    ("describe t;", "DESCRIBE ANALYZE DELETE FROM t", "cannot be checked"),
    ("\ufeffselect\r\nrank() OVER (ORDER BY a) FROM t", "CALL wipe()", "SELECT"),
]
TABLES = [
    ("SELECT * FROM ORDERS o JOIN shop.items i ON o.a = i.a", "SELECT * FROM orders, secret"),
    ("SELECT * FROM log_2024", "SELECT * FROM other.orders"),
    ("WITH secret AS (SELECT 1) SELECT * FROM secret", "WITH secret AS (SELECT * FROM secret) SELECT 1"),
    (
        "WITH a AS (SELECT 1), b AS (SELECT * FROM a) SELECT 1",
        "WITH b AS (SELECT * FROM a), a AS (SELECT 1) SELECT 1",
    ),
    (
        "WITH c AS (SELECT 1) SELECT 1 UNION SELECT * FROM c",
        "SELECT * FROM (WITH c AS (SELECT 1) SELECT 1) x, c",
    ),
    (
        "WITH RECURSIVE c AS (SELECT 1 UNION SELECT * FROM c) SELECT 1",
        'WITH "C" AS (SELECT 1) SELECT * FROM C',
    ),
    ("SELECT 1 WHERE 1 IN (SELECT a FROM orders)", "SELECT 1 WHERE 1 IN secret"),
    ("SHOW COLUMNS FROM orders", "DESCRIBE secret"),
]
WRITES = [
    (
        "insert",
        "INSERT INTO t(a) VALUES (1) ON CONFLICT(a) DO NOTHING",
        "INSERT INTO t VALUES (1) ON CONFLICT(a) DO UPDATE SET a = 2",
    ),
    ("insert", "INSERT OR IGNORE INTO t VALUES (1)", "INSERT OR REPLACE INTO t VALUES (1)"),
    ("update", "UPDATE t SET a = 1", "WITH u AS (SELECT 1) UPDATE u SET a = 1"),
    ("delete", "DELETE FROM t", "TRUNCATE t"),
    ("create", "CREATE TABLE t (a varchar(9), PRIMARY KEY (a))", "CREATE OR REPLACE TABLE t (a int)"),
    ("create", "CREATE INDEX i ON t(a)", "CREATE DATABASE t"),
    ("drop", "DROP TABLE t", "DROP TABLE t, u"),
    ("alter", "ALTER TABLE t ADD COLUMN b int", "ALTER TABLE t RENAME TO u"),
]


@pytest.mark.parametrize(("harmless", "harmful", "reason"), READS)
def test_read_only_tells_look_alikes_apart(harmless, harmful, reason):
    assert sql_problem(harmless, READ, None, None) is None
    assert reason in sql_problem(harmful, READ, None, None)


@pytest.mark.parametrize(("harmless", "harmful"), TABLES)
def test_only_listed_tables_are_read(harmless, harmful):
    tables = ("Orders", "shop.*", "log_*")
    assert sql_problem(harmless, READ, tables, None) is None
    assert "may not use the table" in sql_problem(harmful, READ, tables, None)


@pytest.mark.parametrize(("kind", "harmless", "harmful"), WRITES)
def test_a_write_stays_within_its_kind_and_tables(kind, harmless, harmful):
    assert sql_problem(harmless, frozenset({kind}), ("t",), None) is None
    assert sql_problem(harmful, frozenset({kind}), ("t",), None)


@pytest.mark.parametrize(
    ("dialect", "harmless", "harmful"),
    [
        ("postgres", "SELECT $$a; -- b$$", "SELECT 1 ||/* ' */ pg_sleep(9) --'"),
        ("mysql", r"SELECT 'a\'; b'", "SELECT /*+ SET_VAR(a=1) */ 1"),
        ("sqlite", r"SELECT 'a\'", r"SELECT 'a\'; DROP TABLE t"),
        ("tsql", "SELECT TOP (1) [commit] FROM t", "SELECT 1 COMMIT"),
    ],
)
def test_a_named_dialect_decides_the_reading(dialect, harmless, harmful):
    assert sql_problem(harmless, READ, None, dialect) is None
    assert sql_problem(harmful, READ, None, dialect)


# fmt: off
BY_DIALECT = {
    None: (
        ["-- it's a; note\nSELECT 1", "# note\nSELECT 1", "SELECT a, --the key\n b /* it's */ FROM t; -- done",
         "/* a */ EXPLAIN /* b */ SELECT 1", "PRAGMA main.table_info('t');", "PRAGMA user_version", "TABLE t",
         "SELECT * FROM pragma_table_info('t')", "SHOW TABLES FROM shop", "SHOW GRANTS FOR 'a'@'%'",
         "SHOW STATUS WHERE Variable_name = 'Uptime'", "SELECT TOP 5 a FROM t", "DESCRIBE SELECT 1",
         "SELECT l.lo_key, pg_get_viewdef(1), inet_ntoa(a) FROM l", "SELECT * FROM `p.d.t`", "SHOW search_path",
         "VALUES (1)", ";WITH a AS (SELECT 1) SELECT * FROM a"],
        ["SELECT 1 --sleep(9)", "SELECT 1 --1 FOR UPDATE", "SELECT 1 --sleep\n(9)", "SELECT 1 -- a\r, pg_sleep(9)",
         "SELECT 1 /* /* */ ' */, pg_sleep(9) -- '", "SELECT 1 /*M! , sleep(9) */", "/*!50000 DROP TABLE t */",
         "SELECT sleep/**/(9)", "SELECT [a-- ], load_extension(1)\n] FROM t", "SELECT 1; -- a\nDROP TABLE t",
         "SELECT a #> /*\n, sleep(9) -- */ 1", "SELECT (9).pg_sleep", "SELECT g.pg_sleep FROM abs(9) g",
         "PRAGMA user_version = 1", "PRAGMA journal_mode(wal)", "PRAGMA optimize", "SELECT * FROM a.csv",
         "SELECT * FROM fsdir", "SHOW TABLES INTO OUTFILE x", "SHOW x DROP TABLE t", "SELECT * FROM a.b.c.d",
         "SELECT * FROM `a.b.csv`", "EXPLAIN PLAN FOR SELECT 1", "-- only a note"],
    ),
    "postgres": (
        ["SELECT 1 /* a /* b */ c */ --d", "SELECT * FROM logs.json", "SHOW timezone; -- a", "SELECT 1; -- a",
         "SELECT * FROM t TABLESAMPLE SYSTEM (1)"],
        ["SELECT E'a'\n'\\' b ', pg_sleep(9) --'", "SELECT table_to_xml('t', true, true, '')", "SELECT 1 {# a #}",
         "SELECT txid_current()", "SELECT system('a')", "SELECT set_config('a', 'b', false)"],
    ),
    "mysql": (["SELECT 1 # it's\n, 2"], ["SELECT 1 /*! , sleep(9) */", "SELECT if(@a := 1, 2, 3)"]),
    "duckdb": (
        ["FROM range(3)", "SUMMARIZE t", "PIVOT t ON a USING sum(b)",
         "SELECT {'a': 1}, struct_pack(a := 1), list_sum([1])"],
        ["FROM a.CSV.gz", "DESCRIBE a.parquet", "SHOW a.csv", "SUMMARIZE a.csv",
         "SELECT getenv('A')", "FROM glob('*')", "FROM histogram('a.csv', b)"],
    ),
    "clickhouse": (
        ["SELECT uniqExactIf(a, b), toDate(c) FROM numbers(3)", "SELECT * APPLY(sum) FROM t"],
        ["SELECT 1 SETTINGS a = 1", "SELECT * APPLY(sleep) FROM t", "SELECT file('a')", "SELECT * FROM url('a')",
         "SELECT arrayMap(sleep, [1])"],
    ),
    "tsql": (["SELECT a FROM t WITH (NOLOCK)"], ["SELECT a FROM t WITH (UPDLOCK)", "SELECT @a = 1"]),
    "oracle": (
        ["SELECT /*+ FULL(t) */ a FROM t"],
        ["SELECT /*+ OPT_PARAM('a' 'b') */ 1 FROM t", "SELECT * FROM t@far", "SELECT utl_x.y FROM t"],
    ),
    "snowflake": (["SELECT * FROM TABLE(FLATTEN(input => a))"], ["SELECT * FROM TABLE('t')", "SELECT $1 FROM @s"]),
    "bigquery": (
        ["SELECT SAFE.PARSE_DATE('%F', a) FROM `p.d.t`", "SELECT * FROM d.INFORMATION_SCHEMA.COLUMNS"],
        ["SELECT * FROM EXTERNAL_QUERY('a', 'b')"],
    ),
    "spark": (["SELECT explode(a) FROM t"], ["SELECT * FROM csv.a", "SELECT reflect('a', 'b')"]),
}
# fmt: on


@pytest.mark.parametrize("dialect", BY_DIALECT)
def test_ordinary_reads_run_and_side_effects_do_not(dialect):
    harmless, harmful = BY_DIALECT[dialect]
    assert [(query, why) for query in harmless if (why := sql_problem(query, READ, None, dialect))] == []
    assert [query for query in harmful if not sql_problem(query, READ, None, dialect)] == []


def test_a_pragma_keeps_to_the_listed_tables():
    assert sql_problem("PRAGMA table_info(t)", READ, ("t",), None) is None
    for query in ("PRAGMA table_info(u)", "PRAGMA foreign_key_check", "SELECT * FROM pragma_table_info('u')"):
        assert sql_problem(query, READ, ("t",), None)


@pytest.mark.parametrize(
    ("call", "passes"),
    [
        ("MY_RATE", True),
        ("geo_area", True),
        ("app.f", True),
        ("lower", True),
        ("geo_x.f", False),
        ("f", False),
    ],
)
def test_functions_adds_to_the_known_ones(call, passes):
    rules = "tools: {t: {args: {q: {sql: {functions: [my_rate, 'geo_*', 'app.*']}}}}}"
    assert (violations(rules, {"q": f"SELECT {call}(a) FROM t"}) == []) == passes


def test_bad_input_fails_and_is_never_logged(caplog):
    caplog.set_level(logging.DEBUG)
    deep = "SELECT " + "(" * 3000 + "1" + ")" * 3000
    for value in (" ;", "SELECT '", "SELECT\0", "VACUUM x", deep):
        assert sql_problem(value, READ, None, None)
    assert "longer" in sql_problem("SELECT 1" + " " * MAX_SQL_CHARS, READ, None, None)
    assert not caplog.records


# One thread is stopped while sqlglot builds the dialect, and another judges a query that only MySQL reads.
_RACE = """
import threading
from sqlglot.dialects import dialect
from toolrein.rules.guards import sql_tree
from toolrein.rules.guards.sql import Sql, sql_problem

def judge():
    print(sql_problem("SELECT `a` FROM `t`", Sql.model_construct(dialect="mysql")), flush=True)

other, new_trie = threading.Thread(target=judge), dialect.new_trie

def pausing(*arguments):
    if "mysql" in dialect.Dialect._classes and other.ident is None:
        other.start()
        other.join(0.3)
    return new_trie(*arguments)

dialect.new_trie = pausing
judge()
other.join()
"""


def test_a_dialect_that_another_thread_is_loading_is_waited_for():
    done = subprocess.run([sys.executable, "-c", _RACE], capture_output=True, text=True, check=True)
    assert done.stdout.count("None") == 2, done.stdout
