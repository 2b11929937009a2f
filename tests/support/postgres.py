"""PostgreSQL servers and PgBouncer of the tests' own, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

_USER = "postgres" if os.geteuid() == 0 else None  # neither program runs as root


def _missing(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Postgres:
    """Commits wait for the disk only if it is `durable`. With a `primary`, it is that one's synchronous standby."""

    def __init__(self, *, durable=False, primary=None):
        self._durable, self._primary = durable, primary

    def __enter__(self):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not initdb:
            _missing("PostgreSQL")
        self._programs = Path(initdb).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="toolrein-postgres-"))
        self.password = self._primary.password if self._primary else secrets.token_hex(8)
        (self._folder / "password").write_text(self.password)
        if _USER:
            shutil.chown(self._folder, _USER)
            shutil.chown(self._folder / "password", _USER)
        self.port = _free_port()
        if self._primary:
            self._run("pg_basebackup", "-N", "-R", "-c", "fast", "-d", self._primary.url)
        else:
            self._run(
                "initdb", "-N", "-U", "rein", "-E", "UTF8", "--no-locale", "-A", "md5", "--pwfile=password"
            )
        self.start()
        if self._primary:
            self._primary.wait_for_standby("*")
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c synchronous_commit={self._durable}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def promote(self):
        self.wait_for_standby("")
        self._run("pg_ctl", "promote", "-w")

    def wait_for_standby(self, name):
        """From now on a durable commit waits for this standby: `*` for any, and an empty name for none."""
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
            db.execute("SELECT pg_reload_conf()")
            in_step = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
            while name == "*" and not db.execute(in_step).fetchone():
                time.sleep(0.02)

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    @property
    def url(self):
        return self.url_at(self.port)

    def url_at(self, *ports):
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        return f"postgresql://rein:{self.password}@{hosts}/postgres"

    def emptied(self):
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute("DROP SCHEMA IF EXISTS toolrein CASCADE")
        return self.url

    @contextmanager
    def pgbouncer(self):
        """The URL of a pooler in transaction mode. It has few connections, and hands them out in turn."""
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not program:
            _missing("PgBouncer")
        port = _free_port()
        (self._folder / "users").write_text(f'"rein" "{self.password}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=self._folder, user=_USER) as pooler:
            try:
                while not _is_listening(port):
                    assert pooler.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield self.url_at(port)
            finally:
                pooler.kill()

    def _run(self, program, *args):
        command = [self._programs / program, "-D", "data", *args]
        done = subprocess.run(command, cwd=self._folder, user=_USER, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
