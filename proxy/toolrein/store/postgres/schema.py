"""The tables of `store/schema.py` in PostgreSQL's types, in a schema of their own."""

from toolrein.core.errors import SetupError
from toolrein.store.connection import Connection
from toolrein.store.tables.meta import Meta

DECISIONS = "toolrein_decisions"

_FIRST_TABLES = [
    "CREATE TABLE meta (name text PRIMARY KEY, value text NOT NULL)",
    "CREATE TABLE counters (counter bytea, expires float8, total_before text NOT NULL,"
    " total_after text NOT NULL, PRIMARY KEY (counter, expires))",
    "CREATE TABLE reservations (counter bytea, id text, amount bigint NOT NULL, expires float8 NOT NULL,"
    " PRIMARY KEY (counter, id))",
    "CREATE TABLE calls (id bytea PRIMARY KEY, sealed bytea NOT NULL, outcome text, expires float8 NOT NULL)",
    "CREATE TABLE marks (id bytea PRIMARY KEY, sealed bytea NOT NULL, expires float8 NOT NULL)",
    "CREATE TABLE journal (owner bytea, entry bytea, expires float8, sealed bytea, PRIMARY KEY (owner, entry))",
    "CREATE TABLE stops (id bytea PRIMARY KEY, sealed bytea NOT NULL)",
    "CREATE TABLE news (seq bigserial PRIMARY KEY, expires float8, sealed bytea)",
    "CREATE TABLE approvals (id text PRIMARY KEY, created float8, session bytea, request bytea,"
    " waiting_since float8, due float8, ended float8, expires float8, sealed bytea)",
    "CREATE TABLE audit (seq bigint PRIMARY KEY, version integer, time float8, kind text, session text,"
    " agent text, tool text, verdict text, ref text, previous_mac text, mac text, body text)",
    "CREATE INDEX ON reservations (id)",
    *(f"CREATE INDEX ON {table} (expires)" for table in ("counters", "calls", "marks", "journal")),
    *(
        f"CREATE INDEX ON approvals ({column}) WHERE {column} IS NOT NULL"
        for column in ("session", "request", "waiting_since", "due", "ended", "expires")
    ),
    "CREATE INDEX ON audit (time)",
    *(f"CREATE INDEX ON audit ({column}, seq) WHERE {column} IS NOT NULL" for column in ("session", "ref")),
    *(
        f"CREATE INDEX ON audit ({each}, seq) WHERE verdict IS NOT NULL"
        for each in ("agent", "tool", "verdict")
    ),
    "CREATE FUNCTION announce_decision() RETURNS trigger LANGUAGE plpgsql"
    f" AS 'BEGIN NOTIFY {DECISIONS}; RETURN NULL; END'",
    "CREATE TRIGGER decided AFTER UPDATE ON approvals FOR EACH ROW"
    " WHEN (OLD.waiting_since IS NOT NULL AND NEW.waiting_since IS NULL) EXECUTE FUNCTION announce_decision()",
]
MIGRATIONS = [_FIRST_TABLES]


def format_of(db: Connection, location: str) -> int:
    """0 for a database with no store in it."""
    rows = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'toolrein'").fetchall()
    if not rows:
        return 0
    version = Meta(db).get("format") if ("meta",) in rows else None
    if not (version and version.isdecimal()):
        raise SetupError(f"The schema `toolrein` in {location} holds another program's tables.")
    if int(version) > len(MIGRATIONS):
        raise SetupError(
            f"The store {location} has format {version}, and this toolrein reads formats up to"
            f" {len(MIGRATIONS)}. Upgrade toolrein."
        )
    return int(version)


def migrate(db: Connection, version: int) -> None:
    """Runs under the write lock, so of several nodes only one does the work."""
    # Looked up first: IF NOT EXISTS would need the right to create it, even where an owner has done so.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'toolrein'").fetchone():
        db.execute("CREATE SCHEMA toolrein")
    for migration in MIGRATIONS[version:]:
        for statement in migration:
            db.execute(statement)
    Meta(db).put("format", str(len(MIGRATIONS)))
