"""Secrets as files and tools show them, and what only looks like one."""

import base64
import json
import random

import pytest

from toolrein.policy.redaction import Redactor

redactor = Redactor()
PASSWORD = "Tr0ub" + "4dor!x"
FAKE = "Fake0Key1" * 8
ENCODED = base64.b64encode(random.Random(1).randbytes(200)).decode()
BODY = [ENCODED[at : at + 64] for at in range(0, len(ENCODED), 64)]
PEM = ["-----BEGIN PRIV" + "ATE KEY-----", *BODY, "-----END PRIV" + "ATE KEY-----"]


def found(text):
    return [text[each.start : each.end] for each in redactor.find(text)]


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "{n:6}→{text}",
        "{n}:{text}",
        "keys/id_rsa-{n}-{text}",
        "0000{n}| {text}\r",
        "# {text}",
        "-{text}",
        '"{text}\\n" +',
    ],
)
def test_only_the_body_goes_from_a_key_whose_lines_carry_more(line, escaped):
    lines = [line.format(n=n, text=text) for n, text in enumerate(PEM, 1)]
    for excerpt, body in (lines, BODY), (lines[:3], BODY[:2]), (lines[2:], BODY[1:]):
        text = "\n".join([*excerpt, "more text"])
        assert found(json.dumps(text) if escaped else text) == body


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(
    "frame",
    [
        "User name,Password,Console sign-in URL\r\nana,{},https://example.com\r\n",
        '\ufeff"name","api_key"\n"a, b","{}"',
        "     1→password,user\n     2→{},ana",
        "define( 'DB_PASSWORD', '{}' );",
        'System.setProperty("db.password", "{}");',
        '#define WIFI_PASSWORD "{}"',
        '<add key="ClearTextPassword" value="{}" />',
        "db.example.com:5432:shop:app:{}\n",
        "3→*:*:*:postgres:{}",
        "machine example.com login ana password {}\n",
    ],
)
def test_a_password_is_found_in_a_file(frame, escaped):
    text = frame.format(PASSWORD)
    assert found(json.dumps({"a": 1, "text": text}) if escaped else text) == [PASSWORD]


@pytest.mark.parametrize("header", ["", "Access key ID,Secret access key\n"])
def test_the_secret_in_the_file_from_aws_is_found(header):
    key_id, secret = "AKIA" + "FAKE" * 4, FAKE[:20] + "/" + FAKE[:19]
    assert found(f"{header}{key_id},{secret}\n") == [key_id, secret]


@pytest.mark.parametrize(
    "prefix",
    ["glagent-", "xoxs-", "pscale_pw_", "rubygems_", "HRKU-", "ops_eyJ", "fm2_", "sha256~", "dt0c01.ABC."],
)
def test_a_vendors_key_is_found_whole(prefix):
    assert found(f"use {prefix}{FAKE}.") == [prefix + FAKE]


@pytest.mark.parametrize(
    "value",
    [
        *[
            "josé.müller@bücher.example",
            "élodie@example.fr",
            "иван@пример.рф",
            "张三@例子.中国",
            "li@例子.com",
        ],
        *["06 12 34 56 78", "01.99.00.12.34", "+33 (0)6 12 34 56 78", "0033 6 12 34 56 78", "090-1234-5678"],
    ],
)
@pytest.mark.parametrize("frame", ["écrire à «{}», merci", "请发给{}谢谢"])
def test_addresses_and_phones_of_other_countries_are_found(frame, value):
    assert found(frame.format(value)) == [value]


def test_a_french_label_marks_a_phone():
    assert found("Tél : 0612345678") == ["0612345678"]


@pytest.mark.parametrize(
    "text",
    [
        "13421772800 bytes, 13421772801 bytes, size: 13421772801, 13421772800, 15000000000",
        "llvm (1:14~++20220202101403)",
        "01 02 03 04 05, 4f 06 12 34 56 78 9a",
        "2001:db8:1234:abcd:ef01:2345\nmain.go:1234:12:error:unused\n",
        "token,count\nhello,3\nworld,4\n",
        "def __init__(self, credentials: GoogleCredentials, api_key=API_KEY):",
        "hub(token=token).get(x); {password:!0,range:!0}; const jar = {cookies: this.#list}",
        'headers = {"Authorization": f"Bearer {self.token()}"}',
        "Flags to pass to Tcl_DoOneEvent. Pass --token for that.",
        '{"cookie": "^0.7.1", "node_modules/cookie": {"version": "0.7.2", "resolved": "x"}}',
        "permissions:\n  id-token: write",
        "napi_createThreadsafeFunctionWithContext API-compatibilityGuaranteesOverview",
    ],
)
def test_code_and_figures_are_left_alone(text):
    assert found(text) == []
