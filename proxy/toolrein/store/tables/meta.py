from toolrein.store.connection import Database


class MetaTable:
    """Plain-text settings of the store itself, such as the key check and the export cursor."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, name: str) -> str | None:
        rows = self._db.find("meta", "name", [name])
        return str(rows[0][1]) if rows else None

    def put(self, name: str, value: str) -> None:
        self._db.put("meta", (name, value))
