"""Placeholders, with no proxy."""

import json
import random
from itertools import pairwise

import pytest

from toolrein.policy.masking import PLACEHOLDER, Masker, Scanner, TextUnmasker
from toolrein.policy.redaction import Redactor

KEY = "ghp" + "_" + "Zq8Lm3Vt7Xc1Rb5N" + "w9Kd2Hf6Js4Yp0GaUe3T"
PASSWORD = "plum" + "-Harbour" + "-71"
MAIL = "mei@example.com"
LONG_KIND = "a_pattern_whose_name_is_longer_than_a_kind_may_be"


def new_masker(wanted=("secrets", "pii"), key=b"k" * 32, agent="one"):
    return Masker(Scanner(Redactor({LONG_KIND: r"EMP-\d{6}"}), wanted), key, agent)


def everything(masked):
    return True


@pytest.mark.parametrize(("wanted", "left"), [("secrets", MAIL), ("pii", KEY)])
def test_only_what_was_asked_for_is_masked_and_patterns_always(wanted, left):
    words = new_masker((wanted,)).mask(f"{KEY} {MAIL} EMP-123456").split()
    assert [word for word in words if not PLACEHOLDER.fullmatch(word)] == [left]


def test_a_placeholder_depends_on_the_value_the_key_and_the_agent():
    first = new_masker().mask(MAIL)
    assert first == new_masker().mask(f"To {MAIL}")[3:]
    others = new_masker(key=b"j" * 32).mask(MAIL), new_masker(agent="two").mask(MAIL)
    assert len({first, *others, new_masker().mask("x" + MAIL)}) == 4


def test_masking_twice_changes_nothing():
    masked = new_masker().mask(f"password: {PASSWORD} and token={KEY} for {MAIL}")
    assert new_masker().mask(masked) == masked


def test_a_value_found_by_its_context_is_followed():
    masker = new_masker()
    placeholder = masker.mask(f"password: {PASSWORD}").split()[-1]
    assert masker.mask(f"I tried {PASSWORD}.") == f"I tried {placeholder}."
    assert masker.mask(json.dumps([f"Tried:\n{PASSWORD}"])) == json.dumps([f"Tried:\n{placeholder}"])


@pytest.mark.parametrize("ending", ['"x', "\\x", "é7"])
def test_a_followed_value_is_masked_also_where_json_escapes_it(ending):
    masker, secret = new_masker(), PASSWORD + ending
    placeholder = masker.mask(secret, "password")
    assert json.loads(masker.mask(json.dumps({"value": secret}))) == {"value": placeholder}


def test_masked_json_is_still_json_and_comes_back_whole():
    masker = new_masker()
    value = {"password": PASSWORD + '"\\', "to": [MAIL], "note": f"line\n{KEY}", "n": 3}
    masked = masker.mask(json.dumps(value))
    assert not [each for each in (PASSWORD, MAIL, KEY) if each in masked]
    assert masker.unmask_value(json.loads(masked), everything) == value


def test_splitting_text_anywhere_never_changes_unmasking():
    masker, rng = new_masker(), random.Random(6)
    mail, key, badge = masker.mask(f"{MAIL} {KEY} EMP-123456").split()
    parts = [mail, key, badge, new_masker(agent="two").mask(MAIL), mail[:-1], badge[:20], mail[1:]]
    parts += ["[", "[[", "]", "]]", ":", "email", " ", "门🚪", "0" * 16]
    for _ in range(500):
        text = "".join(rng.choices(parts, k=rng.randint(1, 8)))
        expected = text.replace(mail, MAIL).replace(badge, "EMP-123456")
        some = sorted(rng.choices(range(len(text) + 1), k=rng.randint(1, 6)))
        for cuts in [], some, range(len(text)):
            unmasker = TextUnmasker(masker)
            fed = [unmasker.feed(text[start:end]) for start, end in pairwise([0, *cuts, len(text)])]
            assert "".join(fed) + unmasker.flush() == expected, (text, cuts)


@pytest.mark.parametrize("text", ["Plain words.", "a[0] = b[[1, 2]]", "[[Wiki link", "[[" + "a" * 40])
def test_text_that_cannot_begin_a_placeholder_is_not_held(text):
    assert TextUnmasker(new_masker()).feed(text) == text


def test_a_short_password_is_masked_again_as_a_whole_argument_and_not_as_a_word():
    masker = new_masker()
    placeholder = masker.mask("DB_PASSWORD=x9Kq2").partition("=")[2]
    assert masker.mask('{"text": "x9Kq2"}') == f'{{"text": "{placeholder}"}}'
    assert masker.mask("model x9Kq2 is out") == "model x9Kq2 is out"


@pytest.mark.parametrize("word", ["postgres", "Sunshine", "change-me", "test_api_key", "admin123", "123456"])
def test_a_weak_password_is_masked_only_in_its_context(word):
    masker = new_masker()
    line = masker.mask(f'password: "{word}"')
    assert word not in line
    later = f'Use {word}, or "{word}"'
    assert masker.mask(later) == later
    assert masker.fields_with_secrets({"command": later}) == []
    alone = PLACEHOLDER.search(line)[0]
    edit = masker.unmask_value([f"{alone}\n{line}\n{line}"], lambda masked: False)
    assert edit == [f'{alone}\npassword: "{word}"\npassword: "{word}"']


@pytest.mark.parametrize(
    "secret", [PASSWORD, "hunter2", "xkqjzhwplmnb", "correct-horse-battery-staple", "483920"]
)
def test_any_other_password_is_followed_and_needs_permission_even_in_its_context(secret):
    masker = new_masker()
    line = masker.mask(f'password: "{secret}"')
    assert secret not in masker.mask(f"I tried {secret}.")
    assert masker.unmask_value(line, lambda masked: False) == line


def test_a_setting_under_a_sensitive_name_is_not_masked():
    masker, code = new_masker(), "fetch(url, {credentials: 'include'})\n#include <stdio.h>"
    assert masker.mask(code) == code
    assert masker.mask("include", "credentials") == "include"
