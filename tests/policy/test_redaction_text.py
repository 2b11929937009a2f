import base64
import json
import random
import string

import pytest

from toolrein.policy.redaction import SECRETS, Redactor, SensitiveSpan

redactor = Redactor()


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


PASSWORD = "Tr0ub" + "4dor!x"
PEM = "-----BEGIN RSA PRIV" + f"ATE KEY-----\n{noise(64)}\n{noise(63)}=\n-----END RSA PRIV" + "ATE KEY-----"
VALUES = [
    ("toolrein_key", "trk_" + noise(42) + "-"),
    ("toolrein_key", "tra_" + noise(43)),
    ("openai_key", "sk-" + "proj-" + noise(90)),
    ("anthropic_key", "sk-" + "ant-api03-" + noise(90)),
    ("google_key", "AIza" + noise(35)),
    ("aws_key", "AKIA" + noise(16, string.ascii_uppercase)),
    ("alibaba_key", "LTAI" + noise(20)),
    ("github_token", "ghp_" + noise(36)),
    ("slack_token", "xoxb-" + "1234567890-" + noise(24)),
    ("stripe_key", "sk_" + "live_" + noise(24)),
    ("huggingface_token", "hf_" + noise(34)),
    ("api_key", "gsk_" + noise(52)),
    ("jwt", f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}"),
    ("private_key", PEM),
    ("email", "li.wei+news@mail.example.com"),
    ("phone", "+44 20 7946 0958"),
    ("phone", "(415) 555-0132"),
    ("phone", "415-555-0132"),
    ("phone", "13800138000"),
    ("phone", "+86 138 0013 8000"),
    ("card", "4111111111111111"),
    ("card", "5555 5555 5555 4444"),
    ("card", "3782-822463-10005"),
    ("iban", "DE89370400440532013000"),
    ("iban", "GB82 WEST 1234 5698 7654 32"),
    ("ssn", "078-05-1120"),
    ("chinese_id", "11010519491231002X"),
    ("private_ip", "192.168.1.20"),
    ("private_ip", "fd12:3456:789a::1"),
]


@pytest.mark.parametrize("frame", ["{}", "use {}, thanks", "请把{}发给我", "\ud800😀{}\udfff"], ids=ascii)
@pytest.mark.parametrize(("kind", "value"), VALUES, ids=[kind for kind, _ in VALUES])
def test_a_value_is_found_with_its_exact_span(kind, value, frame):
    text = frame.format(value)
    assert [(text[each.start : each.end], each.kind) for each in redactor.find(text)] == [(value, kind)]


@pytest.mark.parametrize(("kind", "value"), VALUES, ids=[kind for kind, _ in VALUES])
def test_a_value_is_found_after_escapes_at_any_depth(kind, value):
    text, expected = f"行\n{value}\n", f"行\n[REDACTED:{kind}]\n"
    for _ in range(3):
        text, expected = json.dumps(text), json.dumps(expected)
        assert redactor.text(text) == expected


@pytest.mark.parametrize(
    "frame",
    [
        "postgres://app:{}@db.example.com:5432/main",
        "redis://:{}@cache:6379",
        "https://example.com/login?user=a&password={}&next=1",
        "mysql -u root -p{} shop",
        "sshpass -p '{}' ssh host",
        "curl -s -u admin:{} https://example.com",
        "docker login -u me -p {} host",
        "tool --password {} --verbose",
        "tool --api-key={}",
        "PGPASSWORD={} psql",
        'export DB_PASS="{}"',
        "Server=db;Pwd={};Database=x",
        "db:\n  password: {}\n  port: 1",
        "- name: API_KEY\n  value: {}",
        "connect(password='{}')",
        "CREATE USER a IDENTIFIED BY '{}';",
        "<password>{}</password>",
        "curl -H 'Authorization: Bearer {}' x",
        "my password is {}.",
        "我的密码是{}请保密",
        "数据库密码：{}，谢谢",
    ],
)
def test_only_the_password_is_taken_from_its_surroundings(frame):
    text = frame.format(PASSWORD)
    assert [text[each.start : each.end] for each in redactor.find(text)] == [PASSWORD]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15T10:30:00+05:30 1710498600 1710498600123 20240315103000",
        "550e8400-e29b-41d4-a716-446655440000",
        "9fceb02d0ae598e95dc970b74767f19372d61af8",
        "order 13800138000, 订单号：4111111111111111, ORD-415-555-0132",
        "4111111111111112 DE89370400440532013001 110105194912310021",
        "version 10.2.3.4, 10.0.19041.1, 8.8.8.8, 10.1.1.300",
        "+37.7749295, -122.4194155, 0.4111111111111111",
        "mysql -p$DB_PASSWORD; export API_KEY=${KEY}; postgres://a:$PASS@db.example.com/x",
        "curl -H 'Authorization: Bearer $TOKEN'",
        'password = input("Password: ")\ntoken = os.environ["TOKEN"]',
        "def login(password: str, token: Token = None):\n    self.password = password",
        "connect(password=password, api_key=settings.key, max_tokens=4096)",
        "if password == other: token = lexer.next()",
        "git clone git@github.com:a/b.git; mkdir -p out; cp logo@2x.png out",
        "The password is incorrect. Basic understanding of sk-learn-compatible-estimators",
        "if cookie == 0: ask for a password and/or a name",
        "请重置密码，然后登录",
    ],
)
def test_look_alikes_are_left_alone(text):
    assert redactor.text(text) == text


def test_a_card_is_found_before_its_expiry_date():
    assert redactor.text("4111 1111 1111 1111 123 12/29") == "[REDACTED:card] 123 12/29"


def test_words_are_a_password_in_a_shell():
    assert redactor.text("DB_PASSWORD=my_word run") == "DB_PASSWORD=[REDACTED:password] run"


def test_a_cookie_header_goes_whole():
    assert redactor.text("-H 'Cookie: a=1; b=2' x") == "-H 'Cookie: [REDACTED:secret]' x"


def test_basic_credentials_are_found():
    assert redactor.text("Basic " + base64.b64encode(b"a:bcdefg").decode()) == "Basic [REDACTED:password]"


def test_groups_choose_what_is_found():
    text = f"a@example.com 10.0.0.1 password={PASSWORD}"
    assert redactor.text(text, SECRETS) == "a@example.com 10.0.0.1 password=[REDACTED:password]"
    assert [each.group for each in redactor.find(text)] == ["pii", "network", "secret"]


def test_custom_patterns_are_found_by_name():
    custom = Redactor({"employee": r"工号\d{3}", "nothing": "z*"})
    assert custom.find("的工号123。") == [SensitiveSpan(1, 6, "employee", "custom")]
    assert custom.find("的工号123。", SECRETS) == []


def test_findings_are_ordered_and_apart_in_any_text():
    pieces = [value for _, value in VALUES] + list("\"'\\ \n{}[]:=,密\ud800")
    pieces += ["password", "密码", "--token ", "\\u5bc6", "\\n", "mysql -p", "a://b:", "@", "Cookie: "]
    generator = random.Random(1)
    for _ in range(1500):
        text = "".join(generator.choices(pieces, k=12))
        position = 0
        for finding in redactor.find(text):
            assert position <= finding.start < finding.end <= len(text)
            position = finding.end
