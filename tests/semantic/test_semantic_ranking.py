"""Runs the real model. Without it these tests skip, except in CI, which downloads it."""

import asyncio
import os
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from toolrein.core.conversation import Tool
from toolrein.relevance.rankers import Ranker

MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model.onnx")
TOOLS = [
    Tool("play_song", "Plays music."),
    Tool("send_mail", "Sends an email."),
    Tool("weather", "Gives the forecast."),
    Tool("t1", "查询股票价格"),
    Tool("t2", "预订航班机票"),
    Tool("odd", "\ud83d " + "word " * 200_000),
]
BY_MEANING = "Will it rain or snow?"

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") and not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))),
    reason="needs the extra `semantic`",
)


@pytest.fixture(scope="module")
def folder():
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    find = hf_hub_download if os.environ.get("CI") else try_to_load_from_cache
    paths = [find(MODEL, name) for name in FILES]
    if not all(isinstance(path, str) for path in paths):
        pytest.skip(f"{MODEL} is not downloaded")
    return Path(paths[0]).parent


@pytest.fixture
def rankers():
    with closing(Ranker()) as made:
        yield made


@pytest.fixture(scope="module")
def ready(folder):
    with closing(Ranker()) as made:
        made.use_model(MODEL)
        assert settled(made)
        yield made


def settled(rankers):
    while not rankers.uses_model_for(TOOLS) and not rankers.model_failed:
        time.sleep(0.01)
    return not rankers.model_failed


def first(rankers, query, tools=TOOLS):
    return asyncio.run(rankers.rank(tools, query, [], 1))[0]


def test_the_model_finds_a_tool_that_shares_no_word(ready):
    assert first(Ranker(), BY_MEANING) != "weather"
    assert first(ready, BY_MEANING) == "weather"
    assert first(ready, f"{BY_MEANING} \udc00" * 100_000) == "weather"


def test_search_adds_only_what_is_close_in_meaning(ready):
    assert asyncio.run(ready.search(TOOLS, BY_MEANING, 5)) == ["weather"]
    assert asyncio.run(ready.search(TOOLS, "integrate a polynomial", 5)) == []


def test_an_english_model_does_not_spoil_chinese(ready):
    assert first(ready, "帮我订一张去北京的机票") == "t2"
    assert first(ready, "这只股票多少钱") == "t1"


def test_the_default_ranker_answers_until_a_new_tool_has_its_vector(ready):
    assert first(ready, BY_MEANING, [*TOOLS, Tool("new", "Never seen.")]) == "play_song"


def test_a_reload_keeps_the_vectors_and_equal_tools_share_them(ready):
    ready.use_model(MODEL)
    assert ready.uses_model_for([Tool(tool.name, tool.description) for tool in TOOLS])


def test_a_folder_loads_and_can_be_dropped(folder, rankers):
    rankers.use_model(str(folder))
    assert settled(rankers)
    assert first(rankers, BY_MEANING) == "weather"
    rankers.use_model(None)
    assert first(rankers, BY_MEANING) != "weather"


@pytest.mark.parametrize(("place", "cause"), [("", "has no tokenizer.json"), ("absent", "no such folder")])
def test_a_missing_model_is_logged_and_ranking_goes_on(rankers, tmp_path, caplog, place, cause):
    rankers.use_model(str(tmp_path / place))
    assert not settled(rankers)
    assert cause in caplog.text
    assert first(rankers, "send an email") == "send_mail"


def test_a_broken_model_is_tried_again_on_reload(folder, rankers, tmp_path, caplog):
    (tmp_path / FILES[0]).symlink_to(folder / FILES[0])
    (tmp_path / "model.onnx").write_text("cut short")
    rankers.use_model(str(tmp_path))
    assert not settled(rankers)
    assert "Cannot use the model" in caplog.text
    (tmp_path / "onnx").symlink_to(folder / "onnx")
    rankers.use_model(str(tmp_path))
    assert settled(rankers)
