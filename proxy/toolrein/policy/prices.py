"""What tokens cost: an exact name in `prices`, else the bundled catalogue, else a glob in `prices`."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from toolrein.core.conversation import TOKEN_COUNTS, Usage
from toolrein.rules import globs
from toolrein.rules.prices import Price

_LONGEST_MODEL_NAME = 200
_SEARCH_PRICES = {
    "web_search": "web_searches_kcount",
    "google_search": "web_searches_kcount",
    "file_search": "storage_searches_kcount",
}
# The catalogue's key for each rate, by the name that the rate has in `Price`.
_RATE_KEYS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "audio_cache_read": "cache_audio_read_mtok",
    "audio_input": "input_audio_mtok",
    "image_input": "input_image_mtok",
    "video_input": "input_video_mtok",
    "audio_output": "output_audio_mtok",
    "image_output": "output_image_mtok",
}

_FREE = Decimal(0)

# What the catalogue lacks. docs/rules/limits.md lists the same.
_HALF = Decimal("0.5")
_TIER_FACTORS = {
    "priority": Decimal(2),
    "fast": Decimal(6),
    "ultrafast": Decimal(6),
    "optimized": Decimal("1.25"),
}
_PROVIDERS_TIER_FACTORS = {
    "anthropic": {"priority": Decimal(1), "batch": _HALF},
    "aws": {"priority": Decimal("1.75"), "flex": _HALF},
    "google": {"priority": Decimal("1.8"), "flex": _HALF},
    "openai": {"fast": Decimal(2), "flex": _HALF},
    "azure": {"fast": Decimal(2), "flex": _HALF},
}
_US_ONLY_FACTOR = Decimal("1.1")
_AUDIO_RATES = {
    "gpt-4o-audio-preview": {"input_audio_mtok": Decimal(40), "output_audio_mtok": Decimal(80)},
    "gpt-4o-mini-audio-preview": {"input_audio_mtok": Decimal(10), "output_audio_mtok": Decimal(20)},
}

# Such as `us.anthropic.claude-sonnet-4-20250514-v1:0`: a region, the maker, the maker's name for it, a version.
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?[a-z]+\.(?P<model>[a-z].*?)(?:-v\d+)?(?::\w+)*")

# What a usage costs in millionths of a dollar, before rounding.
Tariff = Callable[[Usage], Decimal]


def cost_of(tariff: Tariff, usage: Usage) -> int:
    """In millionths of a dollar, rounded up."""
    return ceil(tariff(usage))


class PriceBook:
    """Finds a model's tariff."""

    def __init__(self, prices: Mapping[str, Price]) -> None:
        self._exact = {name.casefold(): _stated(prices[name]) for name in prices if not globs.is_glob(name)}
        patterns = sorted(filter(globs.is_glob, prices), key=len, reverse=True)
        self._globs = [(pattern, _stated(prices[pattern])) for pattern in patterns]

    def tariff(self, model: str, upstream_url: str, answered: str | None = None) -> Tariff | None:
        """`model` is the name that the client asked for, and `answered` the one that the reply gives."""
        own = self._find(model, upstream_url, answered or model)
        if own is None:
            return None

        def with_steps(usage: Usage) -> Decimal:
            if not usage.steps:
                return own(usage)
            total = Decimal(0)
            for step in usage.steps:
                # A caller may have lowered the totals, to price the prompt alone.
                counts = {name: min(getattr(step, name), getattr(usage, name)) for name in TOKEN_COUNTS}
                named = step.model and self._find(step.model, upstream_url, step.model)
                total += (named or own)(replace(step, **counts))
                usage = replace(usage, **{name: getattr(usage, name) - n for name, n in counts.items()})
            return total + own(usage)

        return with_steps

    def _find(self, model: str, upstream_url: str, answered: str) -> Tariff | None:
        if stated := self._exact.get(model.casefold()) or self._exact.get(answered.casefold()):
            return stated
        listing = _listing(model, upstream_url, answered)
        if listing and _listing(model, upstream_url, model):
            return listing.cost
        # An alias that a glob prices, such as a local model's, keeps that price whichever model is behind it.
        for name in (model,) if listing else (model, answered):
            for glob, stated in self._globs:
                if globs.matches(glob, name) and not (listing and glob == "*"):
                    return stated
        return listing.cost if listing else None


def _stated(price: Price) -> Tariff:
    rates = {key: getattr(price, name) for name, key in _RATE_KEYS.items()}

    def cost(usage: Usage) -> Decimal:
        total = _cost(rates, usage)
        return total * price.tiers.get(usage.tier, 1) if usage.tier else total

    return cost


def _rate(rates: Mapping[str, Any], prompt: int, key: str, otherwise: Decimal) -> Decimal:
    """Dollars per million tokens. A long prompt may raise the rate of every token."""
    price = rates.get(key)
    if price is None:
        return otherwise
    if type(price) is Decimal:
        return price
    reached: Decimal = price.base
    for tier in price.tiers:
        if prompt > tier.start:
            reached = tier.price
    return reached


def _cost(rates: Mapping[str, Any], usage: Usage) -> Decimal:
    """Each token is charged once, at the most particular rate that it has."""
    prompt = usage.input
    fresh_rate = _rate(rates, prompt, "input_mtok", _FREE)
    output_rate = _rate(rates, prompt, "output_mtok", fresh_rate)
    read = min(usage.cache_read, prompt)
    written = min(usage.cache_write, prompt - read)
    fresh = prompt - read - written

    if usage.audio_input or usage.image_input or usage.video_input:
        total = _split(rates, usage, fresh, fresh_rate, "audio_input", "image_input", "video_input")
    else:
        total = fresh * fresh_rate
    if usage.audio_output or usage.image_output:
        total += _split(rates, usage, usage.output, output_rate, "audio_output", "image_output")
    else:
        total += usage.output * output_rate
    if read:
        rate = _rate(rates, prompt, "cache_read_mtok", fresh_rate)
        total += (
            _split(rates, usage, read, rate, "audio_cache_read") if usage.audio_cache_read else read * rate
        )
    if written:
        rate = _rate(rates, prompt, "cache_write_mtok", fresh_rate)
        total += (
            _split(rates, usage, written, rate, "cache_write_1h") if usage.cache_write_1h else written * rate
        )
    return total


def _split(rates: Mapping[str, Any], usage: Usage, tokens: int, rate: Decimal, *kinds: str) -> Decimal:
    """The cost of `tokens` at `rate`, but for those of `kinds` that have rates of their own."""
    total = Decimal(0)
    for kind in kinds:
        count: int = min(getattr(usage, kind), tokens)
        total += count * _rate(rates, usage.input, _RATE_KEYS[kind], rate)
        tokens -= count
    return total + tokens * rate


class _Listing(NamedTuple):
    """A model in the catalogue, and the provider that sells it."""

    provider: str
    entry: Any

    def cost(self, usage: Usage) -> Decimal:
        now, tier, factor = datetime.now(UTC), usage.tier, None
        prices = self.entry.get_prices(now)
        if tier:
            # The catalogue files a tier under whichever of these its provider calls it.
            special = self.entry.get_prices(now, dict.fromkeys(("service_tier", "speed", "processing"), tier))
            if special == prices:
                factor = _PROVIDERS_TIER_FACTORS.get(self.provider, {}).get(tier, _TIER_FACTORS.get(tier))
            prices = special
        rates = vars(prices)
        if usage.audio_input or usage.audio_output:
            rates = _AUDIO_RATES.get(self.entry.id, {}) | rates
        if usage.cache_write_1h and not rates.get("cache_write_1h_mtok"):
            rates = rates | {"cache_write_1h_mtok": 2 * _rate(rates, usage.input, "input_mtok", _FREE)}
        total = _cost(rates, usage)
        if factor:
            total *= factor
        if usage.us_only:
            total *= _US_ONLY_FACTOR
        return total + usage.fees_micro_usd if usage.fees_micro_usd else total


def load_catalogue() -> Any:
    from genai_prices.data_snapshot import get_snapshot  # half a second, which few commands need

    return get_snapshot()


@lru_cache(maxsize=1024)
def _listing(model: str, upstream_url: str, answered: str) -> _Listing | None:
    asked, answered = _bare(model), _bare(answered)
    on_bedrock = model.startswith("arn:") or bool(_BEDROCK_ID.fullmatch(asked))
    cloud = "aws" if on_bedrock else "google" if "@" in asked[1:] else None
    # A reply leaves out Bedrock's region and OpenRouter's `:free`, which the price depends on.
    says_less = answered in asked if on_bedrock else asked.startswith(f"{answered}:")
    for name in filter(None, (asked, answered) if says_less else (answered, asked)):
        for spelling, provider_id, url in _lookups(name, cloud, upstream_url):
            try:
                provider, entry = load_catalogue().find_provider_model(spelling, None, provider_id, url)
            except LookupError:
                continue
            if entry.get_prices(datetime.now(UTC)).input_mtok is not None:
                return _Listing("aws" if on_bedrock else provider.id, entry)
    return None


def _bare(model: str) -> str:
    """A model's id without the ARN or Google resource path around it. Empty if it is too long to be one."""
    if len(model) > _LONGEST_MODEL_NAME:
        return ""
    name = unquote(model).lower()
    is_path = name.startswith(("arn:", "models/", "publishers/", "projects/"))
    return name.rpartition("/")[2] if is_path else name


def _lookups(name: str, cloud: str | None, url: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Where to look, best first, as (name, provider, URL). A private endpoint's URL names no provider."""
    yield name, None, url
    if cloud:
        yield name, cloud, None
    yield name, None, None
    if bedrock := _BEDROCK_ID.fullmatch(name):
        yield bedrock["model"], None, None
    if "embed" in name:  # the catalogue cannot tell their makers from their names
        for maker in ("openai", "google", "mistral", "cohere"):
            yield name, maker, None


def listed_cost(hosted_tool: str, model: str, upstream_url: str) -> int:
    """What the catalogue says that one call costs, in millionths of a dollar. It prices searches only."""
    field = next((field for start, field in _SEARCH_PRICES.items() if hosted_tool.startswith(start)), None)
    listing = _listing(model, upstream_url, model)
    per_thousand = getattr(listing.entry.get_prices(datetime.now(UTC)), field) if listing and field else None
    return int(per_thousand * 1000) if isinstance(per_thousand, Decimal) else 0
