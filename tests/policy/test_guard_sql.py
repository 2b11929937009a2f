import logging
import subprocess
import sys

import pytest

from support.guards import sql_problem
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
        ("postgres", "SELECT $$a; -- b$$", "SELECT 1 /**/"),
        ("mysql", r"SELECT 'a\'; b'", "SELECT /*+ SET_VAR(a=1) */ 1"),
        ("sqlite", r"SELECT 'a\'", r"SELECT 'a\'; DROP TABLE t"),
        ("tsql", "SELECT TOP (1) [commit] FROM t", "SELECT 1 COMMIT"),
    ],
)
def test_a_named_dialect_decides_the_reading(dialect, harmless, harmful):
    assert sql_problem(harmless, READ, None, dialect) is None
    assert sql_problem(harmful, READ, None, dialect)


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
