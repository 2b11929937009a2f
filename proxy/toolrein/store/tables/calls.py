"""Released calls, kept to find a request's session from its call ids, and to count each result once."""

from collections.abc import Iterable

from msgspec import convert, structs

from toolrein.core import jsonio
from toolrein.core.cache import Cache
from toolrein.core.conversation import CallContext
from toolrein.core.records import Outcome, ReleasedCall
from toolrein.store.connection import Row, Table

KEPT_SECONDS = 30 * 86_400
_ROW_NAME = "call"
_STORED_CONTEXT = "lineage"
_MOST_FINISHED = 8192
_LONGEST_CACHED_ID = 128


# Every turn resends all of a conversation's calls, so decrypted rows are cached, keyed by the whole row.
_decrypted: Cache[Row, ReleasedCall] = Cache(16 * 2**20)


class CallTable(Table):
    def invalidate(self) -> None:
        self._finished: dict[tuple[str, str], ReleasedCall] = {}  # calls with a result no longer change

    def taken(self, agent: str, call_id: str) -> bool:
        return bool(self._db.find("calls", "id", [self._row_id(agent, call_id)]))

    def put(self, call: ReleasedCall) -> None:
        row_id = self._row_id(call.agent, call.call_id)
        self._finished.pop((call.agent, call.call_id), None)
        fields = structs.asdict(call)
        del fields["agent"], fields["call_id"], fields["outcome"]
        fields[_STORED_CONTEXT] = fields.pop("context")
        sealed = self._keys.seal(jsonio.dumps(fields), row_id)
        self._db.put("calls", (row_id, sealed, call.outcome, call.released_at + KEPT_SECONDS))

    def find(self, agent: str, call_ids: Iterable[str]) -> dict[str, ReleasedCall]:
        """The released calls among `call_ids`, by id."""
        if len(self._finished) > _MOST_FINISHED:
            self.invalidate()
        found, unknown = {}, []
        for call_id in call_ids:
            if call := self._finished.get((agent, call_id)):
                found[call_id] = call
            else:
                unknown.append(call_id)
        asked = self._keys.digests(_ROW_NAME, agent, each=unknown)
        for row in self._db.find("calls", "id", list(asked)):
            call_id = asked[row[0]]
            call = found[call_id] = _decrypted.get(row) or self._decrypt(agent, call_id, row)
            if call.outcome and len(call_id) <= _LONGEST_CACHED_ID:
                self._finished[agent, call_id] = call
        return found

    def _row_id(self, agent: str, call_id: str) -> bytes:
        return self._keys.digest(_ROW_NAME, agent, call_id)

    def _decrypt(self, agent: str, call_id: str, row: Row) -> ReleasedCall:
        row_id, sealed, outcome, _ = row
        fields = jsonio.loads(self._keys.unseal(sealed, row_id))
        fields["context"] = convert(fields.pop(_STORED_CONTEXT), CallContext)
        call = ReleasedCall(agent=agent, call_id=call_id, outcome=outcome, **fields)
        return _decrypted.put(row, call, 4 * len(sealed) + len(call_id))

    def finish(self, agent: str, call_id: str, outcome: Outcome) -> bool:
        """Record a call's outcome. False if the call is unknown or already has one."""
        call = self.find(agent, [call_id]).get(call_id)
        if call is None or call.outcome:
            return False
        self.put(structs.replace(call, outcome=outcome))
        return True
