"""Opens the store that `--store` names: creates or migrates it, and checks its key."""

import os
import re
import sqlite3
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from toolrein.core.errors import SetupError, StoreDown
from toolrein.store.audit.head import GENESIS, Head
from toolrein.store.connection import Database
from toolrein.store.keys import Keys, read_key, write_new_key
from toolrein.store.sqlite import schema
from toolrein.store.sqlite.connection import SqliteConnection, retry_while_locked
from toolrein.store.sqlite.store import SqliteStore
from toolrein.store.store import Store
from toolrein.store.tables.meta import MetaTable


def is_postgres(location: str) -> bool:
    return location.strip().lower().startswith(("postgresql://", "postgres://"))


def open_store(location: str | None, *, create: bool = True) -> Store:
    if location and is_postgres(location):
        return _open_postgres(location, create)
    if location and (url := re.match(r"\s*([a-z][a-z0-9+]+)://", location, re.IGNORECASE)):
        # The rest of a URL may hold a password.
        raise SetupError(f"{url[1]}:// stores are not supported. Give an SQLite path or a postgresql:// URL.")
    if location == ":memory:":
        raise SetupError("The store must be a file, since its key lies beside it. Give --store a path.")
    path = Path(location) if location else _state_folder() / "toolrein.db"
    try:
        return _open(path.expanduser().resolve(), create)
    except OSError as error:
        raise SetupError(f"Cannot open the store {path}: {error.strerror} ({error.filename}).") from None
    except (StoreDown, sqlite3.Error, RuntimeError, ValueError) as error:
        cause = error.__cause__ or error
        damaged = getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT"))
        advice = " It is damaged, or is not a store. Restore a backup, or choose another path with --store."
        raise SetupError(
            f"Cannot open the store {path}: {str(cause).rstrip('.')}.{advice if damaged else ''}"
        ) from None


def _open_postgres(url: str, create: bool) -> Store:
    try:
        from toolrein.store.postgres.store import open_postgres
    except ImportError:
        raise SetupError("A PostgreSQL store needs its driver: install toolrein[postgres].") from None
    return open_postgres(url, _state_folder().expanduser(), create)


def _state_folder() -> Path:
    if (chosen := Path(os.environ.get("XDG_STATE_HOME", ""))).is_absolute():
        return chosen / "toolrein"
    if sys.platform == "darwin":
        return Path("~/Library/Application Support/toolrein")
    if sys.platform == "win32":
        return Path("~/AppData/Local/toolrein")
    return Path("~/.local/state/toolrein")


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _open(path: Path, create: bool) -> Store:
    absent = SetupError(f"There is no store at {path}. `toolrein serve` makes one; --store names another.")
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Give --store a file, such as {path / 'toolrein.db'}.")
    if not path.exists():
        if not create:
            raise absent
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    if not path.is_file():
        raise SetupError(f"{path} is not an ordinary file. Choose another path with --store.")

    with ExitStack() as on_failure:
        engine = SqliteConnection(path)
        db = on_failure.enter_context(closing(engine.db))
        # Read before writing, so that another program's database is left untouched.
        version = retry_while_locked(
            lambda: engine.transact(lambda: schema.format_of(db, str(path)), write=False)
        )
        if version == 0 and not create:
            raise absent
        if create:
            _make_private(path)
        retry_while_locked(engine.configure)
        outdated = version < len(schema.MIGRATIONS)
        keys = retry_while_locked(lambda: engine.transact(lambda: _prepare(db, path), write=outdated))
        store = SqliteStore(path, engine, keys, Head(_beside(path, ".head"), keys))
        on_failure.pop_all()
    return store


def _make_private(path: Path) -> None:
    """Set the store's files to mode 600, since a restored backup is often readable by all."""
    for suffix in ("", "-wal", "-shm", ".key", ".head", ".admin"):
        with suppress(OSError):  # absent, or mounted read-only as a secret
            _beside(path, suffix).chmod(0o600)


def _prepare(db: sqlite3.Connection, path: Path) -> Keys:
    version = schema.format_of(db, str(path))
    key_path = _beside(path, ".key")
    key_is_new = version == 0 and not key_path.exists()
    if key_is_new:
        write_new_key(key_path)
    keys = read_key(key_path)
    if version and MetaTable(Database(db)).get("key_check") != keys.check:
        raise SetupError(
            f"{key_path} is not the key of the store {path}. Restore the right one from a backup."
        )
    if version < len(schema.MIGRATIONS):
        schema.migrate(db, version)
    if version == 0:
        MetaTable(Database(db)).put("key_check", keys.check)
        head = Head(_beside(path, ".head"), keys)
        # A head that outlived its database stays: it shows that a whole log was removed.
        if key_is_new or not head.path.exists():
            with closing(head):
                head.advance(GENESIS)
    return keys
