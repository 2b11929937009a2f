"""Which failures move a request on to a fallback, and in which order upstreams are tried."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.transport.rests import RestKey, Rests
from toolrein.transport.targets import KEY_HEADERS, Target, Targets
from toolrein.transport.upstream import UpstreamError

_BAD_SET_UP = (401, 403, 404)  # at a fallback, whose key and address the client did not choose
_BUSY = re.compile(rb"rate_limit|overloaded|insufficient_quota")
_BAD_REQUEST = re.compile(
    rb"invalid_(request|prompt|image)|context_length|content_(filter|policy)|request_too_large"
    rb'|authentication_error|permission_error|[vV]alidationException|"code":\s*"?4(?!08|29)\d\d\b'
)


def with_fallbacks(targets: Targets, first: Target, api: str) -> list[Target]:
    """An upstream and its fallbacks, in order. A fallback's own `fallback` is not followed."""
    names = dict.fromkeys(name for name in first.upstream.fallback if name != first.name)
    others = (targets.all[name] for name in names if name in targets.all)
    # Azure also serves Claude, which a fallback that speaks only OpenAI's API cannot take.
    able = (each for each in others if each.provider.name != "openai" or api == "openai")
    return [first, *(replace(each, is_fallback=True) for each in able)]


def is_upstreams_fault(target: Target, error: BaseException, error_event: bytes | None) -> bool:
    """True if another upstream might do better. `error_event` is the error that ended a 200 stream."""
    if isinstance(error, UpstreamError):
        status = error.status
        return status in (408, 429) or status >= 500 or (target.is_fallback and status in _BAD_SET_UP)
    if error_event and _BAD_REQUEST.search(error_event) and not _BUSY.search(error_event):
        return False
    return isinstance(error, ProxyError) and error.status >= 500


class Failover:
    """One client request's way through an upstream and its fallbacks. It leaves each at most once."""

    def __init__(
        self, rests: Rests, targets: Sequence[Target], model: str, headers: Mapping[str, str]
    ) -> None:
        self._rests = rests
        self._model = model
        keys = (headers.get(name, "") for name in KEY_HEADERS)
        self._client_key = hash(tuple(key for key in keys if not key.startswith("AWS4-")))  # not a signature
        self._failures: list[str] = []
        self.target, *self._untried = sorted(targets, key=lambda each: not rests.are_over(self._keys(each)))
        rests.probe(self._keys(self.target))

    @property
    def has_next(self) -> bool:
        return bool(self._untried)

    @property
    def passed_over_first(self) -> bool:
        """The first upstream rests and was not tried. It may well take a request that a fallback finds bad."""
        return any(not each.is_fallback for each in self._untried)

    @property
    def may_retry(self) -> bool:
        """Moving on is quicker than a retry, so only the last upstream has any, unless the rules give some."""
        return not self._untried or "retries" in self.target.upstream.model_fields_set

    def stay(self) -> None:
        self._untried.clear()

    def answered(self) -> None:
        self._rests.clear(self._keys(self.target))

    def failed(self, error: UpstreamError | ProxyError) -> None:
        target = self.target
        for_all, for_client = self._keys(target)
        if isinstance(error, UpstreamError):
            # One client's spent quota says nothing of another's.
            is_clients = error.status == 429 and not (target.key or target.is_fallback)
            self._rests.begin(for_client if is_clients else for_all, error.retry_after)
            self._failures.append(f"`{target.name}` answered with status {error.status}.")
        else:
            self._rests.begin(for_all)
            is_named = f"`{target.name}`" in error.message
            self._failures.append(error.message if is_named else f"`{target.name}`: {error.message}")

    def move_on(self) -> Target:
        self.target = self._untried.pop(0)
        self._rests.probe(self._keys(self.target))
        return self.target

    def last_error(self, error: UpstreamError | ProxyError) -> UpstreamError | ProxyError:
        """What the client is told once no upstream is left. Its SDK is not to go through them all again."""
        is_alone = len(self._failures) == 1 and error.status not in _BAD_SET_UP
        if is_alone or error.status == 429:  # the client needs its Retry-After
            return error
        message = " ".join(["No upstream answered.", *self._failures])
        last = UpstreamFailed(message, code=error.code if isinstance(error, ProxyError) else None)
        if error.status not in _BAD_SET_UP:
            last.status = error.status
        return last

    def _keys(self, target: Target) -> tuple[RestKey, RestKey]:
        """Quotas and outages are mostly those of one model, so an upstream rests for that model alone."""
        where = target.name, target.upstream.url, self._model[:256]
        return (*where, None), (*where, self._client_key)
