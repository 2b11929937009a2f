"""A parsed PostgreSQL URL. What it gives for messages and logs never holds the password."""

import os
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from toolrein.core.errors import SetupError, StoreDown

_DEFAULTS = {"application_name": "toolrein", "connect_timeout": 5, "keepalives_idle": 30}


class DatabaseUrl:
    def __init__(self, url: str) -> None:
        rest = url.strip().partition("://")[2]
        unreadable = SetupError(
            "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
            " with any @ / ? or % inside a part percent-encoded."
        )
        # The driver would take a piece of such a password for a host or a database, and print it.
        if re.search(r"[@/?].*@", rest, re.DOTALL):
            raise unreadable
        try:
            given = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError):
            raise unreadable from None
        user, host, port, database = (given.get(part) or "" for part in ("user", "host", "port", "dbname"))
        if not re.fullmatch(r"[\d,]*", str(port)):
            raise unreadable
        self.place = f"{host}{port and f':{port}'}/{database}"
        self.shown = f"postgresql://{user and f'{user}@'}{self.place}"
        self.options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8", "autocommit": True}
        self.options["prepare_threshold"] = None
        if "," in str(host or os.environ.get("PGHOST")):  # of several servers, only the primary will do
            self.options.setdefault("target_session_attrs", "read-write")
        self._password = str(given.get("password") or os.environ.get("PGPASSWORD", ""))

    def down(self, error: psycopg.Error) -> StoreDown:
        """Turn a driver error into one that is safe to show."""
        words = error.diag.message_primary or str(error).partition("\n")[0]  # the rest may quote a row
        if self._password:
            words = words.replace(self._password, "***")
        return StoreDown(f"The store failed: {' '.join(words.split()).rstrip('.')}.")
