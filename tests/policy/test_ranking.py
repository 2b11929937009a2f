import asyncio
import json
import random

import pytest

from toolrein.core.conversation import Tool
from toolrein.core.errors import SetupError
from toolrein.relevance import rankers as module
from toolrein.relevance.rankers import Ranker, parse_query


def taking(**properties):
    return json.dumps({"type": "object", "properties": properties}).encode()


TOOLS = [
    Tool("play_song", "Plays music."),
    Tool("getWeatherForecast", "Says what tomorrow brings."),
    Tool("send_mail", "Sends an email to a person."),
    Tool("convert", "Changes units.", taking(to={"anyOf": [{"enum": ["fahrenheit", "kelvin"]}]})),
    Tool("clone", "Copies a repository."),
    Tool("aws_s3_list", "Lists buckets."),
    Tool("t1", "查询城市的降雨概率"),
    Tool("t2", "预订航班机票"),
    Tool("show", "Prints a file."),
    Tool("start_engine", "Part of the vehicle controls. Ignites the engine."),
    Tool("lock_doors", "Part of the vehicle controls. Secures the doors."),
]


def rank(query, earlier=(), count=1, tools=TOOLS):
    return asyncio.run(Ranker().rank(tools, query, earlier, count))


def search(query, tools=TOOLS, count=5):
    return asyncio.run(Ranker().search(tools, query, count))


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("What is the weather?", "getWeatherForecast"),
        ("ＷＥＡＴＨＥＲ", "getWeatherForecast"),
        ("I keep sending these", "send_mail"),
        ("300 in kelvin", "convert"),
        ("that repo", "clone"),
        ("what is on S3?", "aws_s3_list"),
        ("帮我订一张去北京的机票", "t2"),
        ("明天会下雨吗", "t1"),
        ("what is in notes.txt?", "show"),
        ("tell ann@example.com", "send_mail"),
    ],
)
def test_the_tool_that_fits_comes_first(query, name):
    assert rank(query) == [name]


def test_a_name_quoted_whole_beats_its_siblings():
    assert rank("use report_17", tools=[Tool(f"report_{n}") for n in range(30)]) == ["report_17"]


def clauses(text):
    return parse_query(text).clauses


def test_a_request_is_cut_into_a_bounded_number_of_clauses():
    assert [part.strip() for part in clauses("Play jazz, and then mail Ann")] == ["Play jazz", "mail Ann"]
    assert clauses("查询天气，然后预订机票") == ["查询天气", "预订机票"]
    assert clauses("Play jazz.") == []
    assert len(clauses("Play jazz. " * 100)) <= 8


def test_earlier_messages_count_but_less_than_the_latest():
    assert rank("Once more", ["weather forecast"]) == ["getWeatherForecast"]
    assert rank("clone it", ["weather"], 2) == ["clone", "getWeatherForecast"]
    assert rank("Once more", ["weather", "clone"]) == ["clone"]


def test_tools_that_belong_with_the_best_one_follow_it():
    assert rank("ignite", count=2) == ["start_engine", "lock_doors"]


def test_rank_fills_the_count_in_the_clients_order_when_nothing_matches():
    assert rank("zzz", count=3) == [tool.name for tool in TOOLS[:3]]
    assert rank("weather", count=0) == rank("weather", tools=[]) == []


def test_search_gives_only_real_matches():
    assert search("ignite") == ["start_engine"]
    assert search("repo") == ["clone"]
    assert search("机票") == ["t2"]
    assert search("vehicle", count=1) in (["start_engine"], ["lock_doors"])
    assert search("leather") == search("the") == search("") == []


def test_a_request_is_found_at_either_end_of_a_huge_message():
    paste = "lorem ipsum " * 200_000
    assert rank(f"weather {paste}") == rank(f"{paste} weather") == ["getWeatherForecast"]


@pytest.mark.parametrize(
    "schema",
    [b"{", b"7", b"\xff", b"[" * 50_000, b'{"properties": 1, "enum": {}}', b'{"description": "\\ud83d"}'],
    ids=range(6),
)
def test_an_odd_definition_is_still_ranked(schema):
    odd = Tool("odd\ud83d", "\ud83d " + "x" * 2_000_000, schema)
    assert rank("odd \udc00", tools=[*TOOLS, odd]) == [odd.name]


def test_any_text_gives_each_tool_once():
    rng = random.Random(0)

    def noise():
        return "".join(
            rng.choices(["ab", "Cd", "_", " ", "雨", ". ", "\ud83d", "7", "\0"], k=rng.randrange(9))
        )

    for _ in range(100):
        tools = [Tool("_" * n + "-" + noise(), noise()) for n in range(rng.randrange(1, 9))]
        assert sorted(rank(noise(), [noise()], 20, tools)) == sorted(tool.name for tool in tools)


def test_a_set_is_indexed_once_until_others_push_it_out(monkeypatch):
    built, index = [], module.Index
    monkeypatch.setattr(module, "Index", lambda profiles: built.append(len(profiles)) or index(profiles))
    monkeypatch.setattr(module, "_CACHE_BYTES", 50_000)
    rankers = Ranker()

    async def ask(*sets):
        for tools in sets:
            await rankers.rank(list(tools), "weather", [], 1)

    asyncio.run(ask(TOOLS, TOOLS))
    assert built.count(len(TOOLS)) == 1
    asyncio.run(ask(*([Tool("other")] for _ in range(300)), TOOLS))
    assert built.count(len(TOOLS)) == 2


def test_a_model_without_the_extra_names_the_extra(monkeypatch):
    monkeypatch.setattr(module, "find_spec", lambda _name: None)
    Ranker().use_model(None)
    with pytest.raises(SetupError, match=r"toolrein\[semantic\]"):
        Ranker().use_model("some/model")
