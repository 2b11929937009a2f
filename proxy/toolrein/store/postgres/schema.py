"""Creates and migrates a PostgreSQL store, in the schema `toolrein`. Its format is kept in `meta`."""

from collections.abc import Iterator

from toolrein.core.errors import SetupError
from toolrein.store.audit.head import ChainLink, HeadFault
from toolrein.store.connection import Database
from toolrein.store.postgres.functions import FUNCTIONS, SQL_TYPES
from toolrein.store.schema import FORMAT_3_CHANGES, FORMATS, OLD_WRITER, Additions, check_format
from toolrein.store.tables.meta import MetaTable
from toolrein.store.transaction import Transaction

SETUP_LOCK = int.from_bytes(b"toolrein")  # every write took it until format 3
_SPECIAL_TYPES = {("news", "seq"): "bigserial", ("audit", "version"): "integer"}


def _create(added: Additions) -> Iterator[str]:
    for name, table in added.tables.items():
        columns = [
            f"{column} {_SPECIAL_TYPES.get((name, column), SQL_TYPES[kind])}{' NOT NULL' * (column in table.not_null)}"
            for column, kind in table.columns.items()
        ]
        yield f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({', '.join(table.key)}))"
    for name, column, needed in added.indexes:
        columns = [column, "seq"] if name == "audit" and needed else [column]  # SQLite adds `seq` implicitly
        yield f"CREATE INDEX ON {name} ({', '.join(columns)})" + (
            f" WHERE {needed} IS NOT NULL" if needed else ""
        )


_TO_FORMAT_3 = [
    *_create(FORMATS[2]),
    *FORMAT_3_CHANGES,
    "ALTER TABLE audit ADD COLUMN chain text NOT NULL DEFAULT ''",
    "ALTER TABLE audit ALTER COLUMN chain DROP DEFAULT",  # so that an earlier release can add no record
    "CREATE SEQUENCE audit_seq_seq OWNED BY audit.seq",
    "DROP FUNCTION IF EXISTS announce_decision CASCADE",
    # Export and the totals keep their cursors in `meta`, and an earlier release would skip records with them.
    f"CREATE FUNCTION old_writer() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{OLD_WRITER}'; END $$",
    "CREATE TRIGGER old_writer BEFORE INSERT ON meta FOR EACH STATEMENT"
    " WHEN (current_setting('toolrein.chains', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION old_writer()",
    *FUNCTIONS,
]
MIGRATIONS = [[*_create(FORMATS[0])], [*_create(FORMATS[1])], _TO_FORMAT_3]


def format_of(db: Database, location: str) -> int:
    """The store's format, or 0 for a database with no store in it."""
    rows = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'toolrein'").fetchall()
    if not rows:
        return 0
    version = MetaTable(db).get("format") if ("meta",) in rows else None
    if not (version and version.isdecimal()):
        raise SetupError(f"The schema `toolrein` in {location} holds another program's tables.")
    return check_format(int(version), len(MIGRATIONS), location)


def migrate(tx: Transaction, version: int, head: ChainLink | HeadFault) -> None:
    """Runs in one transaction under `SETUP_LOCK`, so of several nodes only one does the work."""
    # Looked up first: IF NOT EXISTS would need the right to create it, even where an owner has done so.
    if not tx.db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'toolrein'").fetchone():
        tx.db.execute("CREATE SCHEMA toolrein")
    if statements := [statement for migration in MIGRATIONS[version:] for statement in migration]:
        tx.db.execute(";\n".join(statements))
    if version < 3:
        close_first_chain(tx, head)
    tx.meta.put("format", str(len(MIGRATIONS)))


def close_first_chain(tx: Transaction, head: ChainLink | HeadFault) -> None:
    """Put the end of the chain that all writers shared into the checkpoint, and number new records after it."""
    links = [each for each in (head, tx.audit.last_link()) if isinstance(each, ChainLink) and each.seq > 0]
    last = max(links, key=lambda link: link.seq, default=None)
    tx.chains.advance_checkpoint({"": last} if last else {})
    if last:
        tx.db.execute("SELECT setval('audit_seq_seq', ?)", (last.seq,))
