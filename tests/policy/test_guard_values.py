"""Each guard, from its line in a rule file to its verdict. Values are only ever read as text."""

import random

import pytest

from support.guards import violations


def table(*groups):
    return [
        pytest.param(guard, value, passes, id=f"{guard} {ascii(value)[:60]}")
        for guard, harmless, harmful in groups
        for passes, values in ((True, harmless), (False, harmful))
        for value in values
    ]


# fmt: off
VALUES = table(
    ("min: 1, max: 1000", [1, 1000, 1000.0, 2.5, None], [0, -5, 1000.01, 10**400, "5", True, [5], {}]),
    ("max: 0.1", [0.1, 0, -1], [0.10000001, 1]),
    ("min: 0", [0, -0.0], [-1e-300, False]),
    ("max: 9007199254740992", [2**53], [2**53 + 1]),
    ("one_of: [1, EUR, no]", [1, 1.0, "EUR", "no"], [True, "1", "eur", "EUR ", False, ["EUR"], "\ud800"]),
    ("one_of: ['1', true]", ["1", True], [1, 1.0, "true"]),
    ("one_of: false", [False], [0, "", True]),
    ("matches: '[a-z]+|[0-9]{3}'", ["abc", "123"], ["abc\n", "abc1", "1234", "", 123, "a\ud800"]),
    ("matches: '[a-z]*'", ["", "a"], ["A"]),
    ("max_length: 2", ["", "数据", "😀😀", [1, 2]], ["abc", [1, 2, 3], 1, {}]),
    ("required: true", [0, "", False, []], [None]),
    ("sql: read_only", ["SELECT 1"], ["DROP TABLE t", 1]),
    ("sql: {allow: [read_only, Insert], tables: [t], dialect: Postgres}",
     ["SELECT a FROM t", "INSERT INTO t VALUES (1)"], ["DELETE FROM t", "SELECT a FROM u"]),
    ("commands: [ls, git status]", ["ls -l", ["git", "status"]], ["git push", ["rm", "x"], 1]),
)
PATHS = table(
    ("under: [/workspace/, /data]",
     ["/workspace", "/workspace/a.txt", "a.txt", "./a", ".", "", "/data/x", "a/../b", "/workspace//a/./b",
      "../data/x", "a..b", "..a", "...", "notes~", "a/~b", "routes/$id.tsx", "100%.txt", "a%20b", "报告（一）.md",
      "log 12:30.txt", "src/*.{ts,tsx}", "{src,tests}/a", "{{name}}/a"],
     ["/", "..", "../x", "/workspace/..", "/workspace/a/../../etc/x", "/workspace2/a", "/workspace-old",
      "/Workspace/a", "~", "~/.ssh", "~root/x", "..\\x", "a\\b", "a\0.txt", "a\n/etc/x", " /etc/x", ".. ",
      "$HOME/x", "${HOME}/x", "%APPDATA%/x", "C:/x", "file:///etc/x", "s3://bucket/x", "%2e%2e/x",
      "%252e%252e%252fx", "．．/x", "/var/run/../../workspace/x", "//etc/x", "{/etc,src}/x", "{a,{b,..}}/x",
      "{~,a}/x", "a/.{.,b}/../x", "{a,b}" * 20, "`pwd`/x", ["a"], 1]),
    ("under: /", ["/etc/x", "../x"], ["~/x"]),
    ("under: /资料（旧）", ["/资料（旧）/a", "a"], ["/资料(旧)/a"]),
)
URLS = table(
    ("hosts: ['*.example.com', Example.org, bücher.example, 'localhost:3000']",
     ["https://www.example.com", "HTTP://A.B.Example.COM./x", "https://example.org:8443/a?b#c",
      "www.example.com/path", "example.org", "example.org:8080/x", "https://example.org/@ann",
      "https://example.org/?next=https://other.test", "https://example.org/?q=a b", "https://bücher.example/",
      "https://xn--bcher-kva.example", "http://localhost:3000/x", "https://example.org?to=a@b.test"],
     ["https://example.com", "https://badexample.com", "https://www.example.com.other.test",
      "https://www.example.org", "https://example.org@other.test", "https://other.test@example.org",
      "https://other.test\\@example.org", "https://other.test\\.example.com", "https://other.test#.example.com",
      "https://other.test?.example.com", "https://other.test/.example.com", "https://other.test;.example.com",
      "https://other.test%2f.example.com", "https://other.test／.example.com", "https://other.test .example.com",
      "https://example.org#@other.test", "https://example.org:80:90", "https://example.org:99999",
      "https://exa\tmple.org", "https://example.org/\r\nHost: x", " https://example.org", "https://.example.com",
      "https://еxample.org", "ftp://example.org", "file://example.org/x", "javascript:alert(1)",
      "https:example.org", "https:/example.org", "https:///example.org", "//example.org", "/path", "",
      "example.org/x://other.test", "https://example.org/ https://other.test", "example.org:x@other.test",
      "http://localhost", "http://localhost:3001", ["https://example.org"]]),
    ("hosts: public",
     ["https://example.com", "www.example.com/path", "http://8.8.8.8", "http://172.32.0.1", "https://1password.com",
      "http://[2606:4700::1111]:8080/", "https://localhost.example.com", "https://example.com/127.0.0.1"],
     ["http://localhost", "http://LOCALHOST./", "http://a.localhost", "http://db", "http://public",
      "http://printer.local", "http://db.internal", "http://127.0.0.1", "127.0.0.1:80/x", "http://127.0.0.1.",
      "http://10.0.0.1", "http://172.16.0.1", "http://192.168.1.1", "http://169.254.1.1", "http://100.64.0.1",
      "http://0.0.0.0", "http://0", "http://224.0.0.1", "http://192.0.0.100", "http://2130706433",
      "http://0x7f000001", "http://0x7f.1", "http://0177.0.0.1", "http://127.1", "http://①②⑦.0.0.1",
      "http://127。0。0。1", "http://%31%32%37.0.0.1", "http://[::1]", "http://[::]", "http://[::ffff:127.0.0.1]",
      "http://[::127.0.0.1]", "http://[64:ff9b::7f00:1]", "http://[2002:7f00:1::]", "http://[fe80::1%25eth0]",
      "http://[fd00::1]", "http://[example.com]", "http://faß.example", "http://db.service.consul",
      "http://localhost4.localdomain4", "http://10.0.0.1.nip.io", "http://localtest.me", "http://api.default"]),
    ("hosts: [public, 10.0.0.5, '[::1]']", ["http://10.0.0.5", "http://[0::1]:80", "a.example"], ["10.0.0.50"]),
)
ADDRESSES = table(
    ("domains: [example.com, '*.example.org']",
     ["ann@example.com", "Ann+x@EXAMPLE.com", "o'neil@example.com", "Ann Q. Lee <ann@example.com>", "",
      '"Lee, Ann" <ann@example.com>, bob@eu.example.org', "a@example.com; b@example.com", "a@example.com,",
      "张三 <zhang@example.com>", "张三@example.com", '"ann@example.com" <ann@example.com>',
      "ann@example.com (Ann)", "team: a@example.com, b@example.com;"],
     ["ann@other.test", "ann@badexample.com", "ann@example.com.other.test", "ann@eu.example.com", "ann",
      "ann@example.org", "ann@еxample.com", "a@example.com, b@other.test", "a@example.com;b@other.test",
      "a@example.com b@other.test", "a@example.com, root", '"ann@example.com" <x@other.test>',
      "ann@example.com <x@other.test>", "x@other.test (ann@example.com)", "x@other.test@example.com",
      '"x@other.test"@example.com', '"a, x@other.test, b" <ann@example.com>', "x%other.test@example.com",
      "other.test!x@example.com", "<@other.test:ann@example.com>", "a@example.com\r\nBcc: x@other.test",
      "a@example.com\nSubject: hi", "=?utf-8?q?x=40other.test=2C?= <a@example.com>", "a@[10.0.0.1]",
      "@example.com", "a@", "<", ",", "(" * 3000, "a@example.com," * 400, ["ann@example.com"]]),
)
# fmt: on


@pytest.mark.parametrize(("guard", "value", "passes"), VALUES + PATHS + URLS + ADDRESSES)
def test_harmless_values_pass_and_their_harmful_look_alikes_do_not(guard, value, passes):
    found = violations(f"tools: {{t: {{args: {{x: {{{guard}}}}}}}}}", {"x": value})
    assert [each.reason for each in found] == ([] if passes else ["guard"])
    assert all(each.advice.encode() for each in found)


@pytest.mark.parametrize("guard", ["under: /w", "hosts: public", "domains: example.com"])
def test_scrambled_text_gets_a_verdict_and_never_a_crash(guard):
    pieces = [*'@<>()[]"\\,;:./%#?= aß。1', "http://", "example.com", "..", "::", "xn--", "\u200d"]
    chance = random.Random(7)
    values = ["".join(chance.choices(pieces, k=chance.randint(1, 9))) for _ in range(1500)]
    rules = f"tools: {{t: {{args: {{x: {{{guard}}}}}}}}}"
    assert {each.reason for value in values for each in violations(rules, {"x": value})} == {"guard"}
