"""Reads each provider's account of what a reply used.

Servers that do not count send zeros, and no request is free, so each reader then gives None.
"""

from typing import Any

from toolrein.core.conversation import Usage
from toolrein.dialects.fields import object_of, tokens_of


def chat_usage(reply: dict[str, Any]) -> Usage | None:
    """Of a whole reply, or of the chunk that has `usage`."""
    usage = object_of(reply.get("usage"))
    details = object_of(usage.get("prompt_tokens_details"))
    prompt = tokens_of(usage.get("prompt_tokens"))
    # Some servers count reasoning in the total alone.
    beyond_prompt = tokens_of(usage.get("total_tokens")) - prompt if prompt else 0
    found = Usage(
        input=prompt,
        output=max(tokens_of(usage.get("completion_tokens")), beyond_prompt),
        cache_read=tokens_of(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
        cache_write=tokens_of(details.get("cache_write_tokens")),
        reasoning=tokens_of(object_of(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )
    return found if found.input or found.output else None


def responses_usage(response: dict[str, Any]) -> Usage | None:
    usage = object_of(response.get("usage"))
    details = object_of(usage.get("input_tokens_details"))
    found = Usage(
        input=tokens_of(usage.get("input_tokens")),
        output=tokens_of(usage.get("output_tokens")),
        cache_read=tokens_of(details.get("cached_tokens")),
        cache_write=tokens_of(details.get("cache_write_tokens")),
        reasoning=tokens_of(object_of(usage.get("output_tokens_details")).get("reasoning_tokens")),
    )
    return found if found.input or found.output else None


def anthropic_usage(usage: dict[str, Any], output_so_far: int | None) -> Usage | None:
    """`output_so_far` is our guess at the output of a stream that has not yet given its final count."""
    steps = usage.get("iterations")
    # Compaction is billed, but left out of the totals.
    extra = [e for e in steps if object_of(e).get("type") == "compaction"] if type(steps) is list else []

    def total(key: str) -> int:
        return sum(tokens_of(part.get(key)) for part in (usage, *extra))

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    found = Usage(
        input=total("input_tokens") + read + written,
        output=max(total("output_tokens"), output_so_far or 0),
        cache_read=read,
        cache_write=written,
        reasoning=tokens_of(object_of(usage.get("output_tokens_details")).get("thinking_tokens")),
        estimated=output_so_far is not None,
    )
    return found if found.input or total("output_tokens") else None


def gemini_usage(metadata: Any) -> Usage | None:
    from toolrein.dialects.gemini.spelling import get

    prompt, for_tools, output, thoughts, cached = (
        tokens_of(get(metadata, f"{kind}TokenCount"))
        for kind in ("prompt", "toolUsePrompt", "candidates", "thoughts", "cachedContent")
    )
    found = Usage(prompt + for_tools, output + thoughts, cache_read=cached, reasoning=thoughts)
    return found if prompt or output or thoughts else None


def converse_usage(reply: dict[str, Any]) -> Usage | None:
    """Of a whole reply, or of a stream's `metadata` event."""
    usage = object_of(reply.get("usage"))
    read, written = (tokens_of(usage.get(f"cache{kind}InputTokens")) for kind in ("Read", "Write"))
    prompt, output = (
        tokens_of(usage.get("inputTokens")) + read + written,
        tokens_of(usage.get("outputTokens")),
    )
    return Usage(prompt, output, cache_read=read, cache_write=written) if prompt or output else None
