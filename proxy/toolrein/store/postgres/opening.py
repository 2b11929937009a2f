"""From a URL and the shared secret to a checked, migrated store."""

import os
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from toolrein.core.errors import SetupError, StoreDown
from toolrein.store.audit.head import GENESIS, Head
from toolrein.store.keys import Keys, shared_key
from toolrein.store.postgres import schema
from toolrein.store.postgres.address import Address
from toolrein.store.postgres.connection import Session
from toolrein.store.postgres.store import PostgresStore
from toolrein.store.tables.meta import Meta


def open_postgres(url: str, state_folder: Path, create: bool) -> PostgresStore:
    address, keys = Address(url), shared_key()
    session = Session(address, blocking=True)
    head_path = state_folder / f"postgres-{keys.digest('head', address.place).hex()[:16]}.head"
    with ExitStack() as on_failure:
        on_failure.callback(session.close)
        try:
            version = session.transact(lambda: _checked_format(session, address, keys), write=False)
            if version == 0 and not create:
                raise SetupError(f"There is no store in {address.shown}. `toolrein serve` makes one.")
            if version < len(schema.MIGRATIONS):
                session.transact(lambda: _migrate(session, address, keys), write=True)
            _start_head(head_path, keys)
        except StoreDown as error:
            cause = str(error).removeprefix("The store failed: ")
            raise SetupError(f"Cannot open the store {address.shown}: {cause}") from None
        except OSError as error:
            raise SetupError(
                f"Cannot keep the audit log's head in {state_folder}: {error.strerror}."
                " XDG_STATE_HOME names another folder."
            ) from None
        on_failure.pop_all()
    return PostgresStore(address, session, keys, Head(head_path, keys))


def _checked_format(db: Session, address: Address, keys: Keys) -> int:
    if db.execute("SHOW server_encoding").fetchone() != ("UTF8",):
        raise SetupError(f"The database {address.shown} must be made with ENCODING 'UTF8'.")
    version = schema.format_of(db, address.shown)
    if version and Meta(db).get("key_check") != keys.check:
        raise SetupError(
            f"This is not the secret of the store {address.shown}."
            " Give every node the same TOOLREIN_SECRET or TOOLREIN_SECRET_FILE."
        )
    return version


def _migrate(db: Session, address: Address, keys: Keys) -> None:
    schema.migrate(db, _checked_format(db, address, keys))  # another node may have come first
    Meta(db).put("key_check", keys.check)


def _start_head(path: Path, keys: Keys) -> None:
    """A new node has none. It appears whole, since several processes may start in one folder."""
    if path.exists():
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with closing(Head(Path(folder, "draft"), keys)) as draft:
            draft.advance(GENESIS)
        with suppress(FileExistsError):
            os.link(draft.path, path)
