import copy
import json

import pytest

from toolrein.policy.redaction import Redactor

redactor = Redactor()
GONE = "[REDACTED:field]"
SECRET = "zq horse" + ' "zq" battery'


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "api_key",
        "apiKey",
        "X-API-Key",
        "Authorization",
        "密码",
        "用户密码",
        "client_secret",
        "token",
    ],
)
def test_a_sensitive_field_goes_at_any_depth_and_the_original_stays(name):
    value = {"a": [{name: {"x": 1}, "b": 2}]}
    original = copy.deepcopy(value)
    assert redactor.value(value) == ({"a": [{name: GONE, "b": 2}]}, ["field"])
    assert value == original


@pytest.mark.parametrize(
    "name", ["max_tokens", "page_token", "nextPageToken", "key", "author", "password_length", "boarding_pass"]
)
def test_a_look_alike_field_stays(name):
    assert redactor.value({name: "abc"}) == ({name: "abc"}, [])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"value": "x", "Name": "API_KEY"}, {"value": GONE, "Name": "API_KEY"}),
        ([["Authorization", "abc 1"]], [["Authorization", GONE]]),
        (["mysql", "--password", "x", "db"], ["mysql", "--password", GONE, "db"]),
        (["sshpass", "-p", "a b", "ssh"], ["sshpass", "-p", "[REDACTED:password]", "ssh"]),
        ({"n": 4111111111111111}, {"n": "[REDACTED:card]"}),
        ({"phone": 4155550132}, {"phone": "[REDACTED:phone]"}),
        ({"ssn": "078051120"}, {"ssn": "[REDACTED:ssn]"}),
        ({"a@example.com": 1, "b@example.com": 2}, {"[REDACTED:email]": 1, "[REDACTED:email]#2": 2}),
    ],
)
def test_pairs_commands_numbers_and_keys_are_redacted(value, expected):
    assert redactor.value(value)[0] == expected


@pytest.mark.parametrize(
    "value",
    [
        {"order_id": "13800138000", "revenue": 15000000000, "hotel_id": 12345678, "huge": 10**400},
        {"password": None, "token": "$GITHUB_TOKEN", "auth": True},
        ["password", "email"],
        ["password", "created_at"],
        ["mkdir", "-p", "out"],
        '{ "a" :  1.0 }',
    ],
)
def test_ordinary_values_stay(value):
    assert redactor.value(value) == (value, [])


def test_a_tools_fields_apply_whatever_the_groups():
    value = {"x": {"PIN": 1, "b": 2}, "a": {"b": 3}, "to": ["p", "q"], "items": [{"n": 4}], "password": "p"}
    assert redactor.value(value, ["pin", "a.b", "to[]", "items[].n"], frozenset()) == (
        {
            "x": {"PIN": GONE, "b": 2},
            "a": {"b": GONE},
            "to": [GONE] * 2,
            "items": [{"n": GONE}],
            "password": "p",
        },
        ["field"] * 5,
    )


def test_json_nested_in_strings_stays_json():
    inner = json.dumps(json.dumps({"密码": SECRET, "pin": 7, "n": 1}))
    redacted, _ = redactor.value({"body": inner}, ["body.pin"])
    assert json.loads(json.loads(redacted["body"])) == {"密码": GONE, "pin": GONE, "n": 1}


def test_nesting_is_followed_to_the_limit_and_removed_beyond_it():
    value = {"password": SECRET}
    for _ in range(199):
        value = [value]
    assert redactor.value(value)[1] == ["field"]
    assert redactor.value([[[value]]])[1] == ["too_deep"]


@pytest.mark.parametrize("escapes", [0, 1, 2])
def test_arguments_cut_off_anywhere_keep_no_secret(escapes):
    text = json.dumps(
        {
            "密码": SECRET,
            "pin": [SECRET],
            "credentials": {"a": SECRET},
            "env": [{"name": "API_KEY", "value": SECRET}],
            "argv": ["--password", SECRET],
            "pem": "-----BEGIN PRIV" + "ATE KEY-----\nzqzq\nzqzq",
        }
    )
    for _ in range(escapes):
        text = json.dumps({"body": text})
    for end in range(len(text) + 1):
        assert "zq" not in redactor.value(text[:end], ["pin"])[0]


@pytest.mark.parametrize(
    "text",
    [
        "{'password': 'zq zq', 'n': 'kept'}",
        '{"password": "zq", "password": null, "n": "kept"}',
        '{"pass\\u0077ord": "zq", "n": "kept",',
        '{"password": "$zq", "n": "kept",',
        '{"password": zq zq, "n": "kept"}',
        '{password: " zq", "n": "kept"}',
        '{"e": {"value": "zq", "name": "API_KEY"}, "n": "kept"',
        '{"to": "zq\\u0040example.com", "n": "kept"',
        '{"card": {"PIN": zq}, "n": "kept"',
    ],
)
def test_malformed_arguments_lose_the_secret_and_keep_the_rest(text):
    redacted, kinds = redactor.value(text, ["card.pin"])
    assert "zq" not in redacted
    assert "kept" in redacted
    assert len(kinds) == 1
