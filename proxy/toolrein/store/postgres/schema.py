"""Creates and migrates a PostgreSQL store, in the schema `toolrein`. Its format is kept in `meta`."""

from collections.abc import Iterator

from toolrein.core.errors import SetupError
from toolrein.store.connection import Connection
from toolrein.store.schema import FORMATS, Additions, check_format
from toolrein.store.tables.meta import MetaTable

DECISIONS = "toolrein_decisions"  # the channel that is notified when an approval stops being pending
_TYPES = {str: "text", bytes: "bytea", float: "float8", int: "bigint"}
_SPECIAL_TYPES = {("news", "seq"): "bigserial", ("audit", "version"): "integer"}


def _create(added: Additions) -> Iterator[str]:
    for name, table in added.tables.items():
        columns = [
            f"{column} {_SPECIAL_TYPES.get((name, column), _TYPES[kind])}{' NOT NULL' * (column in table.not_null)}"
            for column, kind in table.columns.items()
        ]
        yield f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({', '.join(table.key)}))"
    for name, column, needed in added.indexes:
        columns = [column, "seq"] if name == "audit" and needed else [column]  # SQLite adds `seq` implicitly
        yield f"CREATE INDEX ON {name} ({', '.join(columns)})" + (
            f" WHERE {needed} IS NOT NULL" if needed else ""
        )


def _announce_decisions() -> Iterator[str]:
    yield (
        "CREATE FUNCTION announce_decision() RETURNS trigger LANGUAGE plpgsql"
        f" AS 'BEGIN NOTIFY {DECISIONS}; RETURN NULL; END'"
    )
    yield (
        "CREATE TRIGGER decided AFTER UPDATE ON approvals FOR EACH ROW"
        " WHEN (OLD.waiting_since IS NOT NULL AND NEW.waiting_since IS NULL) EXECUTE FUNCTION announce_decision()"
    )


MIGRATIONS = [[*_create(FORMATS[0]), *_announce_decisions()], [*_create(FORMATS[1])]]


def format_of(db: Connection, location: str) -> int:
    """The store's format, or 0 for a database with no store in it."""
    rows = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'toolrein'").fetchall()
    if not rows:
        return 0
    version = MetaTable(db).get("format") if ("meta",) in rows else None
    if not (version and version.isdecimal()):
        raise SetupError(f"The schema `toolrein` in {location} holds another program's tables.")
    return check_format(int(version), len(MIGRATIONS), location)


def migrate(db: Connection, version: int) -> None:
    """Runs under the write lock, so of several nodes only one does the work."""
    # Looked up first: IF NOT EXISTS would need the right to create it, even where an owner has done so.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'toolrein'").fetchone():
        db.execute("CREATE SCHEMA toolrein")
    for migration in MIGRATIONS[version:]:
        for statement in migration:
            db.execute(statement)
    MetaTable(db).put("format", str(len(MIGRATIONS)))
