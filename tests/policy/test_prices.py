"""From a provider's account of usage to what it costs."""

import random
from math import ceil

import genai_prices
import msgspec
import pytest
from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Usage
from toolrein.dialects.usage import anthropic_usage, chat_usage, converse_usage, gemini_usage, responses_usage
from toolrein.policy.prices import PriceBook, cost_of
from toolrein.rules.prices import Price

PRIVATE = "https://llm.corp.test"
PLAIN = Usage(1000, 100)
COUNTS = {"input_tokens": 1000, "output_tokens": 100}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
GEMINI = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
CONVERSE = {"inputTokens": 1000, "outputTokens": 100}
SONNET_ON_BEDROCK = "anthropic.claude-sonnet-4-5-20250929-v1:0"


def cost(model, usage, answered=None, **prices):
    book = PriceBook({name: Price.model_validate(price) for name, price in prices.items()})
    return cost_of(book.tariff(model, PRIVATE, answered), usage)


def listed(model, provider=None, context=None, **counts):
    usage = genai_prices.Usage(**COUNTS | counts)
    price = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
    return ceil(price.total_price * 1_000_000)


def claude(**more):
    return anthropic_usage(COUNTS | more, None)


@pytest.mark.parametrize(
    ("model", "usage", "factor"),
    [
        ("gpt-5", chat_usage({"usage": CHAT, "service_tier": "priority"}), 2),
        ("gpt-5", chat_usage({"usage": CHAT, "service_tier": "default"}), 1),
        ("gpt-5.5", responses_usage({"usage": COUNTS, "service_tier": "priority"}), 2.5),
        ("gpt-5", responses_usage({"usage": COUNTS, "service_tier": "flex"}), 0.5),
        ("claude-opus-4-8", claude(speed="fast", service_tier="standard"), 2),
        ("claude-opus-4-6", claude(speed="fast"), 6),
        ("claude-opus-4-6", claude(service_tier="priority"), 1),
        ("claude-opus-4-6", claude(inference_geo="us"), 1.1),
        ("gemini-2.5-pro", gemini_usage(GEMINI | {"trafficType": "ON_DEMAND_PRIORITY"}), 1.8),
        ("gemini-2.5-pro", gemini_usage(GEMINI | {"service_tier": "flex"}), 0.5),
        (
            "us.amazon.nova-pro-v1:0",
            converse_usage({"usage": CONVERSE, "serviceTier": {"type": "priority"}}),
            1.75,
        ),
    ],
)
def test_a_tier_changes_the_price(model, usage, factor):
    assert cost(model, usage) == pytest.approx(cost(model, PLAIN) * factor, abs=1)


def test_audio_has_its_own_rates():
    details = {
        "prompt_tokens_details": {"audio_tokens": 600},
        "completion_tokens_details": {"audio_tokens": 70},
    }
    expected = listed("gpt-audio", input_audio_tokens=600, output_audio_tokens=70)
    assert cost("gpt-audio", chat_usage({"usage": CHAT | details})) == expected


def test_an_image_in_the_reply_has_its_own_rate():
    usage = gemini_usage(GEMINI | {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 90}]})
    assert cost("gemini-2.5-flash-image", usage) == listed("gemini-2.5-flash-image", output_image_tokens=90)


def test_cached_audio_is_charged_once():
    details = {
        "cachedContentTokenCount": 500,
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 700}],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 400}],
    }
    expected = listed(
        "gemini-2.0-flash", cache_read_tokens=500, input_audio_tokens=700, cache_audio_read_tokens=400
    )
    assert cost("gemini-2.0-flash", gemini_usage(GEMINI | details)) == expected


def test_a_cache_write_for_an_hour_costs_more():
    direct = claude(cache_creation_input_tokens=500, cache_creation={"ephemeral_1h_input_tokens": 400})
    cached = {"cacheWriteInputTokens": 500, "cacheDetails": [{"ttl": "1h", "inputTokens": 400}]}
    assert converse_usage({"usage": CONVERSE | cached}) == direct
    assert cost("claude-sonnet-4-5", direct) == 1000 * 3 + 100 * 3.75 + 400 * 6 + 100 * 15


def test_an_advisor_counts_in_the_totals_and_at_its_own_price():
    advice = {
        "type": "advisor_message",
        "model": "claude-opus-4-8",
        "input_tokens": 2000,
        "output_tokens": 300,
    }
    usage = claude(iterations=[{"type": "message", **COUNTS}, advice])
    assert (usage.input, usage.output) == (3000, 400)
    assert cost("claude-haiku-4-5", usage) == 1000 * 1 + 100 * 5 + 2000 * 5 + 300 * 25
    assert cost("claude-haiku-4-5", replace(usage, output=0)) == 1000 * 1 + 2000 * 5
    assert cost("mine", usage, mine={"input": 0, "output": 0}) == 2000 * 5 + 300 * 25
    assert msgspec.json.decode(jsonio.dump_text(usage), type=Usage) == usage


def test_an_advisor_with_no_price_is_charged_as_the_main_model():
    usage = claude(iterations=[{"type": "advisor_message", "model": "unheard-of", **COUNTS}])
    assert cost("claude-haiku-4-5", usage) == 2 * cost("claude-haiku-4-5", PLAIN)


def test_each_model_of_a_fallback_is_charged_for_its_own_attempt():
    declined = {"type": "message", "model": "claude-opus-4-8", "input_tokens": 900, "output_tokens": 10}
    usage = claude(iterations=[declined, {"type": "fallback_message", "model": "claude-haiku-4-5", **COUNTS}])
    assert cost("claude-opus-4-8", usage) == 900 * 5 + 10 * 25 + 1000 * 1 + 100 * 5


@pytest.mark.parametrize(
    ("asked", "answered", "name", "provider"),
    [
        (f"eu.{SONNET_ON_BEDROCK}", None, f"eu.{SONNET_ON_BEDROCK}", "aws"),
        (f"global.{SONNET_ON_BEDROCK}", "claude-sonnet-4-5-20250929", f"global.{SONNET_ON_BEDROCK}", "aws"),
        (
            f"arn:aws:bedrock:us-east-1:1:inference-profile/us.{SONNET_ON_BEDROCK}",
            None,
            SONNET_ON_BEDROCK,
            "aws",
        ),
        (
            "arn:aws:bedrock:us-east-1:1:application-inference-profile/x1",
            "claude-opus-4-6",
            "claude-opus-4-6",
            "aws",
        ),
        ("us.amazon.nova-pro-v1%3A0", None, "amazon.nova-pro-v1:0", "aws"),
        ("claude-opus-5@20260101", None, "claude-opus-5", "google"),
        ("team-prod", "gpt-4o-2024-08-06", "gpt-4o", "openai"),
        ("gpt-4o-mini", "gpt-5-2025-08-07", "gpt-5", "openai"),
        ("gpt-4o", "unheard-of", "gpt-4o", "openai"),
    ],
)
def test_the_model_that_ran_is_found_behind_a_private_endpoint(asked, answered, name, provider):
    assert cost(asked, PLAIN, answered) == listed(name, provider)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("text-embedding-3-small", 20),
        ("models/gemini-embedding-001", 150),
        ("amazon.titan-embed-text-v2:0", 20),
    ],
)
def test_embeddings_are_priced(model, expected):
    assert cost(model, Usage(1000)) == expected


def test_a_routers_fees_are_added():
    tokens = {"upstream_inference_prompt_cost": 0.0025, "upstream_inference_completions_cost": 0.001}
    assert cost("gpt-4o", chat_usage({"usage": CHAT | {"cost": 0.0235, "cost_details": tokens}})) == 23_500
    with_own_key = chat_usage({"usage": CHAT | {"cost": 0, "cost_details": tokens}})
    assert cost("gpt-4o", with_own_key) == 3_500


def test_an_unknown_model_has_no_price():
    assert PriceBook({}).tariff("team-prod", PRIVATE, "unheard-of") is None


def test_an_exact_name_beats_the_catalogue_and_a_glob_does_not():
    price = {"input": 1, "output": 1}
    assert cost("prod", replace(PLAIN, tier="priority"), "gpt-5", prod=price) == 1100
    assert cost("prod", PLAIN, "gpt-5", **{"gpt-5": price}) == 1100
    assert cost("prod", PLAIN, "gpt-5", **{"*": price}) == listed("gpt-5")


def test_a_stated_price_has_the_particular_rates():
    price = {
        "input": 1,
        "output": 2,
        "cache_write_1h": 3,
        "audio_input": 5,
        "image_output": 7,
        "tiers": {"fast": 2},
    }
    usage = Usage(
        1000, 100, cache_write=300, cache_write_1h=200, audio_input=400, image_output=60, tier="fast"
    )
    assert cost("mine", usage, mine=price) == 2 * (400 * 1 + 200 * 3 + 400 * 5 + 40 * 2 + 60 * 7)


def test_plain_usage_is_stored_with_its_six_fields():
    assert jsonio.dump_text(Usage(5)) == (
        '{"input":5,"output":0,"cache_read":0,"cache_write":0,"reasoning":0,"estimated":false}'
    )


def test_every_token_is_charged_once_whatever_the_details_claim():
    rng = random.Random(1)
    counts = [field.name for field in msgspec.structs.fields(Usage) if field.type is int]
    price = {name: 1 for name in Price.model_fields if name != "tiers"}

    def some(**more):
        return Usage(**{name: rng.choice([0, rng.randrange(1000)]) for name in counts}, **more)

    for _ in range(300):
        usage = some(steps=tuple(some(model="mine") for _ in range(rng.randrange(3))))
        assert cost("mine", usage, mine=price) == usage.input + usage.output


@pytest.mark.parametrize(
    "odd", [None, "x y", -1, [], [[]], {"type": []}, [{"type": [], "model": {}, "modality": []}]]
)
def test_details_of_the_wrong_shape_are_ignored(odd):
    assert claude(iterations=odd, speed=odd, cache_creation=odd) == PLAIN
    assert (
        chat_usage({"usage": CHAT | {"prompt_tokens_details": {"audio_tokens": odd}}, "service_tier": odd})
        == PLAIN
    )
    assert gemini_usage(GEMINI | {"promptTokensDetails": odd, "trafficType": odd}) == PLAIN
    assert converse_usage({"usage": CONVERSE | {"cacheDetails": odd}, "serviceTier": odd}) == PLAIN


def test_a_compaction_and_its_turn_do_not_add_up_to_a_long_prompt():
    steps = [{"type": "compaction", "input_tokens": 150_000}, {"type": "message", "input_tokens": 100_000}]
    usage = anthropic_usage({"input_tokens": 100_000, "iterations": steps}, None)
    assert cost("claude-sonnet-4-5", usage) == 750_000
