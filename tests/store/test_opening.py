import pytest

from support.audit_records import append, sql, sqlite_only, verdict
from toolrein.core.errors import SetupError
from toolrein.store import open_store
from toolrein.store.sqlite import schema


def test_the_default_store_is_private_and_in_the_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with open_store(None) as store:
        append(store, verdict(1))
        modes = {file.name: file.stat().st_mode & 0o777 for file in (tmp_path / "toolrein").iterdir()}
        assert sql(store.location, "PRAGMA journal_mode") == [("wal",)]
    assert modes == {f"toolrein.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm", ".key", ".head")}


def test_keys_survive_a_restart_and_an_editor(tmp_path):
    path, key = tmp_path / "a b?#%20.db", tmp_path / "a b?#%20.db.key"
    with open_store(str(path)) as store:
        derived = store.keys.derive("x")
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().upper().replace(b"\n", b"\r\n"))
    with open_store(str(path)) as store:
        assert store.keys.derive("x") == derived != store.keys.derive("y")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.with_suffix(".db.key").unlink(), "key .* is missing"),
        (lambda path: path.with_suffix(".db.key").write_text("0" * 64), "is not the key of"),
        (lambda path: path.with_suffix(".db.key").write_bytes(b"\xff"), "is not a store key"),
        (lambda path: sql(path, "PRAGMA user_version = 99"), "format 99.*Upgrade"),
        (lambda path: path.write_bytes(b"words " * 999), "damaged, or is not a store"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged, or is not a store"),
    ],
)
@sqlite_only
def test_a_store_that_cannot_be_used_says_why(path, harm, message):
    open_store(str(path)).close()
    harm(path)
    with pytest.raises(SetupError, match=message):
        open_store(str(path))


@sqlite_only
def test_another_programs_database_is_left_as_it_was(path, tmp_path):
    sql(path, "CREATE TABLE orders (id)")
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(SetupError, match="another program's"):
        open_store(str(path))
    assert (path.read_bytes(), path.stat().st_mode) == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_location_that_is_no_file_is_explained(tmp_path):
    (tmp_path / "file").touch()
    for location, message in [
        (tmp_path, "is a folder"),
        (tmp_path / "file" / "a.db", "Cannot open"),
        (":memory:", "must be a file"),
    ]:
        with pytest.raises(SetupError, match=message):
            open_store(str(location))


def test_another_databases_url_is_refused_without_its_password():
    with pytest.raises(SetupError, match="mysql:// stores are not supported") as caught:
        open_store("mysql://me:" + "planted" + "@localhost/db")
    assert "planted" not in str(caught.value)


@sqlite_only
def test_a_migration_runs_once_and_whole_or_not_at_all(path, monkeypatch):
    open_store(str(path)).close()
    current = list(schema.MIGRATIONS)

    def add_table(db):
        db.table("extra").create({"id": int})

    monkeypatch.setattr(schema, "MIGRATIONS", [*current, add_table, lambda db: db.execute("nonsense")])
    with pytest.raises(SetupError):
        open_store(str(path))
    monkeypatch.setattr(schema, "MIGRATIONS", [*current, add_table])
    open_store(str(path)).close()
    open_store(str(path)).close()
    assert sql(path, "SELECT * FROM extra") == []
