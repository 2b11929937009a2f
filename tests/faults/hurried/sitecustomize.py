"""On a proxy's PYTHONPATH, this lowers its fixed waits and sizes, so that tests reach them quickly."""

from importlib import import_module

for module, name, value in [
    ("dialects.sse", "MAX_EVENT_BYTES", 2**20),
    ("transport.downstream", "PATIENCE_SECONDS", 0.5),
    ("transport.upstream", "_CONNECT_SECONDS", 0.5),
    ("server.listening", "DRAIN_SECONDS", 2),
    ("store.tables.counters", "LEASE_SECONDS", 3.0),
    ("store.sqlite.connection", "LOCK_WAIT_SECONDS", 0.2),
]:
    constants = vars(import_module(f"toolrein.{module}"))
    if name not in constants:
        raise SystemExit(f"toolrein.{module} has no {name}")
    constants[name] = value
