"""Reads each provider's account of what a reply used.

Servers that do not count send zeros, and no request is free, so each reader then gives None.
"""

import re
from functools import cache
from typing import Any, get_args

from msgspec.structs import replace
from pydantic.alias_generators import to_snake

from toolrein.core.conversation import TOKEN_COUNTS, Tier, Usage
from toolrein.dialects.fields import object_of, tokens_of

_TIERS: dict[str, Tier] = {tier: tier for tier in get_args(Tier)}
_MODEL_NAME = re.compile(r"[\w.:@/-]{1,200}", re.ASCII)
_MOST_STEPS = 64  # the tokens of further ones still count, at the price of the model that answered
_MOST_DOLLARS = 10_000  # no request costs this much
_snake = cache(to_snake)


def _tier(name: object) -> Tier | None:
    """Google writes `flex` also as `ON_DEMAND_FLEX` and `SERVICE_TIER_FLEX`."""
    return _TIERS.get(name.rpartition("_")[2].lower()) if type(name) is str else None


def _entries(value: object) -> list[dict[str, Any]]:
    return [entry for entry in value if type(entry) is dict] if type(value) is list else []


def chat_usage(reply: dict[str, Any]) -> Usage | None:
    """Of a whole reply, or of the chunk that has `usage`."""
    usage = object_of(reply.get("usage"))
    details = object_of(usage.get("prompt_tokens_details"))
    produced = object_of(usage.get("completion_tokens_details"))
    prompt = tokens_of(usage.get("prompt_tokens"))
    cached = (
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("num_cached_tokens")
    )
    # Some servers count reasoning in the total alone.
    beyond_prompt = tokens_of(usage.get("total_tokens")) - prompt if prompt else 0
    found = Usage(
        input=prompt,
        output=max(tokens_of(usage.get("completion_tokens")), beyond_prompt),
        cache_read=tokens_of(cached),
        cache_write=tokens_of(details.get("cache_write_tokens")),
        reasoning=tokens_of(produced.get("reasoning_tokens")),
        tier=_tier(reply.get("service_tier")),
        fees_micro_usd=_fees(usage),
        **_media(details, produced),
    )
    return found if found.input or found.output else None


def _fees(usage: dict[str, Any]) -> int:
    """What OpenRouter charged for its advisor, searches and file parsing. Its token counts leave them out."""
    details = usage.get("cost_details")
    if type(details) is not dict:
        return 0
    for sides in (("prompt", "completions"), ("input", "output")):
        dollars = [usage.get("cost"), *(details.get(f"upstream_inference_{side}_cost") for side in sides)]
        known = [each for each in dollars if isinstance(each, int | float) and 0 <= each < _MOST_DOLLARS]
        if len(known) == len(dollars):
            return max(round((known[0] - sum(known[1:])) * 1_000_000), 0)
    return 0


def _media(prompt: dict[str, Any], produced: dict[str, Any]) -> dict[str, Any]:
    """The audio, image and video counts in OpenAI's two objects of details."""
    if not (prompt or produced):
        return {}
    return {
        name: tokens_of(count)
        for name, count in (
            ("audio_input", prompt.get("audio_tokens")),
            ("image_input", prompt.get("image_tokens")),
            ("video_input", prompt.get("video_tokens")),
            ("audio_output", produced.get("audio_tokens")),
            ("image_output", produced.get("image_tokens")),
        )
        if count
    }


def responses_usage(response: dict[str, Any]) -> Usage | None:
    usage = object_of(response.get("usage"))
    details = object_of(usage.get("input_tokens_details"))
    produced = object_of(usage.get("output_tokens_details"))
    found = Usage(
        input=tokens_of(usage.get("input_tokens")),
        output=tokens_of(usage.get("output_tokens")),
        cache_read=tokens_of(details.get("cached_tokens")),
        cache_write=tokens_of(details.get("cache_write_tokens")),
        reasoning=tokens_of(produced.get("reasoning_tokens")),
        tier=_tier(response.get("service_tier")),
        fees_micro_usd=_fees(usage),
        **_media(details, produced),
    )
    return found if found.input or found.output else None


def anthropic_usage(usage: dict[str, Any], output_so_far: int | None) -> Usage | None:
    """`output_so_far` is our guess at the output of a stream that has not yet given its final count."""
    found = _anthropic_counts(usage)
    if iterations := _entries(usage.get("iterations")):
        found = _with_iterations(found, iterations)
    if not (found.input or found.output):
        return None
    if output_so_far is None:
        return found
    return replace(found, output=max(found.output, output_so_far), estimated=True)


def _anthropic_counts(usage: dict[str, Any]) -> Usage:
    read = tokens_of(usage.get("cache_read_input_tokens"))
    written = tokens_of(usage.get("cache_creation_input_tokens"))
    return Usage(
        input=tokens_of(usage.get("input_tokens")) + read + written,
        output=tokens_of(usage.get("output_tokens")),
        cache_read=read,
        cache_write=written,
        reasoning=tokens_of(object_of(usage.get("output_tokens_details")).get("thinking_tokens")),
        cache_write_1h=tokens_of(object_of(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        tier=_tier(usage.get("speed")) or _tier(usage.get("service_tier")),
        us_only=usage.get("inference_geo") == "us",
    )


def _with_iterations(counted: Usage, iterations: list[dict[str, Any]]) -> Usage:
    """Add what Anthropic's totals leave out: compaction, advisors, and models that declined the request."""
    fallbacks = [_model_of(each) for each in iterations if each.get("type") == "fallback_message"]
    # A stream names its model at the start, before a fallback can take over.
    answered = fallbacks[-1] if fallbacks else None
    parts = [replace(counted, model=answered)]
    for each in iterations:
        model = _model_of(each)
        is_turn = each.get("type") in ("message", "fallback_message", None)
        if not is_turn or (answered and model and model != answered):
            tier = None if model else counted.tier
            parts.append(replace(_anthropic_counts(each), model=model, tier=tier, us_only=counted.us_only))
    steps = [part for part in (parts if answered else parts[1:]) if part.input or part.output]
    totals = {name: sum(getattr(part, name) for part in parts) for name in TOKEN_COUNTS}
    return replace(counted, steps=tuple(steps[:_MOST_STEPS]), **totals)


def _model_of(iteration: dict[str, Any]) -> str | None:
    """It goes into the audit log, so nothing but a name is kept."""
    model = iteration.get("model")
    return model if type(model) is str and _MODEL_NAME.fullmatch(model) else None


def gemini_usage(metadata: Any) -> Usage | None:
    metadata = object_of(metadata)
    prompt, for_tools, output, thoughts, cached = (
        tokens_of(_either(metadata, f"{kind}TokenCount"))
        for kind in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
    )
    if not (prompt or output or thoughts):
        return None
    sent = _by_modality(metadata, "promptTokensDetails", "toolUsePromptTokensDetails")
    read = _by_modality(metadata, "cacheTokensDetails") if sent else {}
    produced = _by_modality(metadata, "candidatesTokensDetails")
    media: dict[str, Any] = {f"{kind}_input": max(n - read.get(kind, 0), 0) for kind, n in sent.items()}
    return Usage(
        input=prompt + for_tools,
        output=output + thoughts,
        cache_read=cached,
        reasoning=thoughts,
        audio_cache_read=read.get("audio", 0),
        audio_output=produced.get("audio", 0),
        image_output=produced.get("image", 0),
        tier=_tier(_either(metadata, "trafficType")) or _tier(_either(metadata, "serviceTier")),
        **media,
    )


def _either(holder: dict[str, Any], key: str) -> Any:
    """Protobuf's JSON has two spellings of a key."""
    return holder.get(key) or holder.get(_snake(key))


def _by_modality(metadata: dict[str, Any], *keys: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for key in keys:
        for entry in _entries(_either(metadata, key)):
            if (modality := entry.get("modality")) in ("AUDIO", "IMAGE", "VIDEO"):
                kind = modality.lower()
                counts[kind] = counts.get(kind, 0) + tokens_of(_either(entry, "tokenCount"))
    return counts


def converse_usage(reply: dict[str, Any]) -> Usage | None:
    """Of a whole reply, or of a stream's `metadata` event."""
    usage = object_of(reply.get("usage"))
    read, written = (tokens_of(usage.get(f"cache{kind}InputTokens")) for kind in ("Read", "Write"))
    prompt, output = (
        tokens_of(usage.get("inputTokens")) + read + written,
        tokens_of(usage.get("outputTokens")),
    )
    for_an_hour = (each for each in _entries(usage.get("cacheDetails")) if each.get("ttl") == "1h")
    found = Usage(
        input=prompt,
        output=output,
        cache_read=read,
        cache_write=written,
        cache_write_1h=sum(tokens_of(each.get("inputTokens")) for each in for_an_hour),
        tier=_tier(object_of(reply.get("serviceTier")).get("type"))
        or _tier(object_of(reply.get("performanceConfig")).get("latency")),
    )
    return found if prompt or output else None
