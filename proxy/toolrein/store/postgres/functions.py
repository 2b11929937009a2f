"""The functions that a PostgreSQL store keeps on its server. They are part of its format, like its tables.

`commit_batch` is a whole write transaction: see `batch.py` and `counters.py` for what it is sent. Its locks
end with it, so none is held while a message crosses the network.
"""

from collections.abc import Iterator

from toolrein.store.connection import CLOCK_SKEW_SECONDS
from toolrein.store.schema import TABLES

# Batches share this lock, so they do not wait for each other. Whoever takes it alone waits for them all.
BATCHES_LOCK = int.from_bytes(b"batches!")
_COUNTER_LOCKS = int.from_bytes(b"rein")

# The columns by which `Database.find` may look rows up. An empty name stands for the whole table.
LOOKUPS = {
    "approvals": ("id", "session", "request"),
    "calls": ("id",),
    "chains": ("name",),
    "journal": ("owner",),
    "marks": ("id",),
    "meta": ("name",),
    "news": ("seq",),
    "switches": ("",),
    "totals_notes": ("name",),
}
STAMP_START, STAMP_BYTES = 16, 7  # within the random nonce of a sealed value
SQL_TYPES = {str: "text", bytes: "bytea", float: "float8", int: "bigint"}


def stamped_column(table: str) -> str:
    return "sealed" if "sealed" in TABLES[table].columns else "value"


def _from_json(text: str, kind: type) -> str:
    return f"decode({text}, 'base64')" if kind is bytes else f"({text})::{SQL_TYPES[kind]}"


def _stale_reads(table: str, column: str) -> str:
    columns, name = TABLES[table].columns, f"'{table}.{column}'"
    rows = f"FROM {table} t" + (
        f" WHERE t.{column} = {_from_json('read->>0', columns[column])}" if column else ""
    )
    source = (
        "coalesce(sealed, '')" if stamped_column(table) == "sealed" else "sha256(convert_to(value, 'UTF8'))"
    )
    part = f"substring({source} FROM {STAMP_START + 1} FOR {STAMP_BYTES})"
    stamp = f"1 + ('x' || encode({part}, 'hex'))::bit({8 * STAMP_BYTES})::bigint"
    values = ", ".join(f"encode({each}, 'hex')" if kind is bytes else each for each, kind in columns.items())
    return f"""
    IF reads->{name} IS NOT NULL THEN
        SELECT stale || coalesce(jsonb_agg(jsonb_build_array(
            {name}, place, (SELECT coalesce(jsonb_agg(jsonb_build_array({values})), '[]') {rows})
        )), '[]') INTO stale
        FROM jsonb_array_elements(reads->{name}) WITH ORDINALITY AS sent (read, place)
        WHERE (read->>1)::numeric <> (SELECT coalesce(sum({stamp}), 0) {rows});
    END IF;"""


def _insert(table: str, row: str) -> str:
    schema = TABLES[table]
    values = [_from_json(f"{row}->>{place}", kind) for place, kind in enumerate(schema.columns.values())]
    if schema.is_numbered:
        values[0] = f"nextval('{table}_seq_seq')"
    return f"INSERT INTO {table} ({', '.join(schema.columns)}) SELECT {', '.join(values)}"


def _writes() -> Iterator[str]:
    for table in sorted(TABLES.keys() - {"counters", "reservations"}):
        schema, puts, deletes = TABLES[table], f"puts->'{table}'", f"batch->'deletes'->'{table}'"
        if schema.sums:  # one statement cannot change a row twice
            insert = _insert(table, "item") + schema.on_conflict(table)
            yield f"FOR item IN SELECT jsonb_array_elements({puts}) LOOP {insert}; END LOOP;"
            continue
        insert = f"{_insert(table, 'put')} FROM jsonb_array_elements({puts}) put{schema.on_conflict(table)}"
        yield f"IF {puts} IS NOT NULL THEN {insert}; END IF;"
        if table in LOOKUPS and len(schema.key) == 1:
            key = _from_json("gone", schema.columns[schema.key[0]])
            keys = f"ARRAY(SELECT {key} FROM jsonb_array_elements_text({deletes}) gone)"
            yield f"IF {deletes} IS NOT NULL THEN DELETE FROM {table} WHERE {schema.key[0]} = ANY({keys}); END IF;"


# STABLE, so that all its queries see one snapshot.
_STALE_ROWS = f"""
CREATE FUNCTION stale_rows(reads jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    stale jsonb := '[]';
BEGIN{"".join(_stale_reads(table, column) for table, columns in LOOKUPS.items() for column in columns)}
    RETURN stale;
END $$"""

# These two do what `CounterTable` does on SQLite, and `tables/counters.py` describes the rows.
_LOCK_COUNTER = f"""
CREATE FUNCTION lock_counter(
    key bytea, at float8, window_end float8, released text[], OUT used numeric, OUT reserved numeric
) LANGUAGE plpgsql AS $$
DECLARE
    last_expires float8;
BEGIN
    PERFORM pg_advisory_xact_lock({_COUNTER_LOCKS}, ('x' || encode(key, 'hex'))::bit(32)::integer);
    LOOP
        SELECT last.expires, coalesce(last.total_after::numeric - (
            SELECT total_before::numeric FROM counters WHERE counter = key AND expires > at ORDER BY expires LIMIT 1
        ), 0), (
            SELECT coalesce(sum(amount), 0) FROM reservations
            WHERE counter = key AND expires > at AND id <> ALL(released)
        ) INTO last_expires, used, reserved
        FROM (SELECT) one LEFT JOIN (
            SELECT expires, total_after FROM counters WHERE counter = key ORDER BY expires DESC LIMIT 1
        ) last ON true;
        EXIT WHEN (last_expires > window_end + {CLOCK_SKEW_SECONDS}) IS NOT TRUE;
        WITH misdated AS (DELETE FROM counters WHERE counter = key AND expires >= window_end RETURNING *)
        INSERT INTO counters (counter, expires, total_before, total_after)
        SELECT key, window_end, min(total_before::numeric), max(total_after::numeric) FROM misdated;
    END LOOP;
END $$"""

_CHARGE_COUNTER = """
CREATE FUNCTION charge_counter(key bytea, at float8, until float8, amount numeric, windowed boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    last counters;
    total numeric;
BEGIN
    SELECT * INTO last FROM counters WHERE counter = key ORDER BY expires DESC LIMIT 1 FOR UPDATE;
    total := coalesce(last.total_after::numeric, 0);
    IF until <= last.expires OR (last.expires > at AND NOT windowed) THEN
        UPDATE counters SET total_after = total + amount, expires = greatest(until, last.expires)
        WHERE counter = key AND expires = last.expires;
    ELSIF amount > 0 THEN
        INSERT INTO counters (counter, expires, total_before, total_after) VALUES (key, until, total, total + amount);
    END IF;
END $$"""

# When no more than `room` will be left of a counter. It bisects on time, which spares an index on the totals.
_FREES_AT = """
CREATE FUNCTION frees_at(key bytea, too_soon float8, room numeric) RETURNS float8 LANGUAGE plpgsql STABLE AS $$
DECLARE
    enough float8;
    target numeric;
    probe counters;
BEGIN
    SELECT expires, total_after::numeric - room INTO enough, target
    FROM counters WHERE counter = key ORDER BY expires DESC LIMIT 1;
    LOOP
        SELECT * INTO probe FROM counters WHERE counter = key AND expires > too_soon ORDER BY expires LIMIT 1;
        IF NOT FOUND OR probe.total_after::numeric >= target THEN
            RETURN probe.expires;
        END IF;
        too_soon := probe.expires;
        SELECT * INTO probe FROM counters WHERE counter = key AND expires <= (too_soon + enough) / 2
        ORDER BY expires DESC LIMIT 1;
        IF probe.total_after::numeric >= target THEN
            enough := probe.expires;
        ELSE
            too_soon := (too_soon + enough) / 2;
        END IF;
    END LOOP;
END $$"""

_WRITES = "\n        ".join(_writes())
# Unlike a bitmap scan, a plain one marks the dead rows that it meets, and a busy counter leaves many.
_COMMIT_BATCH = f"""
CREATE FUNCTION commit_batch(batch jsonb) RETURNS jsonb LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_bitmapscan = off AS $$
DECLARE
    puts jsonb := batch->'puts';
    released text[] := ARRAY(SELECT jsonb_array_elements_text(batch->'released'));
    stale jsonb;
    levels jsonb := '[]';
    fits boolean := true;
    item jsonb;
    level record;
    statement text;
BEGIN
    BEGIN
        IF batch->'alone' = 'true' THEN
            PERFORM pg_advisory_xact_lock({BATCHES_LOCK});
        ELSIF batch->'locks' IS NOT NULL THEN
            PERFORM pg_advisory_xact_lock_shared({BATCHES_LOCK});
            PERFORM pg_advisory_xact_lock(id::bigint) FROM jsonb_array_elements_text(batch->'locks') id;
        END IF;
        stale := stale_rows(batch->'reads');
        IF stale <> '[]' THEN
            RAISE SQLSTATE 'TR001';  -- gives the locks back, before a long answer can wait on a frozen reader
        END IF;
        {_WRITES}
        -- Counters come last, since they are what other batches wait for.
        FOR item IN SELECT jsonb_array_elements(batch->'counters') LOOP
            level := lock_counter(
                decode(item->>'key', 'base64'), (item->>'now')::float8, (item->>'window_end')::float8, released
            );
            level.reserved := level.reserved + (item->>'released')::numeric;
            levels := levels || jsonb_build_array(jsonb_build_array(level.used, level.reserved));
            fits := fits AND (
                level.used BETWEEN (item->'used'->>'low')::numeric AND (item->'used'->>'high')::numeric
            ) IS NOT FALSE AND (
                level.used + level.reserved
                BETWEEN (item->'taken'->>'low')::numeric AND (item->'taken'->>'high')::numeric
            ) IS NOT FALSE;
        END LOOP;
        IF NOT fits THEN
            RAISE SQLSTATE 'TR001';
        END IF;
    EXCEPTION WHEN SQLSTATE 'TR001' THEN
        RETURN jsonb_build_array(false, stale, levels);
    END;

    IF levels <> '[]' THEN
        PERFORM charge_counter(
            decode(counter->>'key', 'base64'), (counter->>'now')::float8,
            (charge->>'expires')::float8, (charge->>'amount')::numeric, (charge->>'windowed')::boolean
        ) FROM jsonb_array_elements(batch->'counters') counter, jsonb_array_elements(counter->'charges') charge;
    END IF;
    IF released <> '{{}}' THEN
        DELETE FROM reservations WHERE id = ANY(released);
    END IF;
    IF batch->'reserved' <> '[]' THEN
        {_insert("reservations", "put")} FROM jsonb_array_elements(batch->'reserved') put
        {TABLES["reservations"].on_conflict("reservations")};
    END IF;
    FOR statement IN SELECT jsonb_array_elements_text(batch->'run') LOOP
        EXECUTE statement;
    END LOOP;
    RETURN jsonb_build_array(true, stale, levels);
END $$"""

_SETTLED = f"""
CREATE FUNCTION settled() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock({BATCHES_LOCK});
    RETURN (SELECT coalesce(max(seq), 0) FROM audit);
END $$"""

FUNCTIONS = [_STALE_ROWS, _LOCK_COUNTER, _CHARGE_COUNTER, _FREES_AT, _COMMIT_BATCH, _SETTLED]
