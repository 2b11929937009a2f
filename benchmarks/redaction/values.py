"""Random secrets and personal data in the formats that their issuers use. None is real."""

import base64
import json
import re
import string
import textwrap
from collections.abc import Callable
from random import Random

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + "234567",
    "L": string.ascii_uppercase,
    "h": "0123456789abcdef",
    "d": string.digits,
    "n": "23456789",
}

# In a shape, <a36> stands for 36 characters of alphabet "a".
PROVIDER_KEYS = {
    "openai": ["sk-<a20>T3BlbkFJ<a20>", "sk-proj-<u74>T3BlbkFJ<u74>"],
    "anthropic": ["sk-ant-api03-<u93>AA", "sk-ant-admin01-<u93>AA"],
    "deepseek": ["sk-<h32>"],
    "openrouter": ["sk-or-v1-<h64>"],
    "zhipu": ["<h32>.<a16>"],
    "groq": ["gsk_<a52>"],
    "xai": ["xai-<a80>"],
    "perplexity": ["pplx-<a48>"],
    "replicate": ["r8_<a37>"],
    "huggingface": ["hf_<a34>"],
    "stripe": ["sk_live_<a24>", "sk_live_51<a97>", "rk_live_<a24>"],
    "sendgrid": ["SG.<u22>.<u43>"],
    "twilio": ["SK<h32>"],
    "mailchimp": ["<h32>-us<n1>"],
    "square": ["sq0csp-<u43>"],
}
CLOUD_KEYS = {
    "aws": ["AKIA<U16>", "ASIA<U16>"],
    "google": ["AIza<u35>", "GOCSPX-<u28>", "ya29.a0<u160>"],
    "azure": ["<a3>8Q~<u34>"],
    "alibaba": ["LTAI5t<a18>"],
    "tencent": ["AKID<a32>"],
    "digitalocean": ["dop_v1_<h64>"],
    "databricks": ["dapi<h32>"],
    "vault": ["hvs.CAES<u91>"],
}
TOKENS = {
    "github": ["ghp_<a36>", "gho_<a36>", "ghs_<a36>", "github_pat_11<a20>_<a59>"],
    "gitlab": ["glpat-<u20>", "glrt-<u20>"],
    "slack": ["xoxb-<d12>-<d13>-<a24>", "xoxp-<d12>-<d12>-<d13>-<h32>", "xapp-1-A<U10>-<d13>-<h64>"],
    "npm": ["npm_<a36>"],
    "pypi": ["pypi-AgEIcHlwaS5vcmc<u150>"],
    "telegram": ["<n1><d9>:AA<u33>"],
    "discord": ["MT<a24>.G<u5>.<u38>"],
    "docker": ["dckr_pat_<u27>"],
    "shopify": ["shpat_<h32>"],
    "notion": ["ntn_<d11><a35>"],
    "linear": ["lin_api_<a40>"],
    "atlassian": ["ATATT3xFfGF0<u171>=<U8>"],
    "grafana": ["glsa_<a32>_<h8>"],
    "airtable": ["pat<a14>.<h64>"],
    "postman": ["PMAK-<h24>-<h34>"],
}
# These have no prefix, so only the words beside them tell that they are secret.
OPAQUE = {"opaque": ["<b40>", "<h32>", "<h40>", "<a32>", "<b86>==", "<h8>-<h4>-4<h3>-a<h3>-<h12>"]}
PHONES = {
    "us": [
        "(<n1>15) <n1><d2>-<d4>",
        "<n1>12-<n1><d2>-<d4>",
        "<n1>03.<n1><d2>.<d4>",
        "+1 415 <n1><d2> <d4>",
        "+1212<n1><d6>",
        "+1 (646) <n1><d2>-<d4>",
        "1-800-<n1><d2>-<d4>",
    ],
    "china": [
        "13<d9>",
        "18<d9>",
        "159 <d4> <d4>",
        "177-<d4>-<d4>",
        "+86 138<d8>",
        "+86-186-<d4>-<d4>",
        "010-6<d7>",
        "0755-8<d7>",
    ],
    "world": [
        "+44 20 7<d3> <d4>",
        "+44 (0)20 7<d3> <d4>",
        "07<n1><d2> <d6>",
        "+49 30 <n1><d7>",
        "+33 6 <d2> <d2> <d2> <d2>",
        "+91 9<d4> <d5>",
        "+81 90-<d4>-<d4>",
        "+55 11 9<d4>-<d4>",
    ],
}
PRIVATE_KEYS = {"RSA ": 1190, "EC ": 121, "OPENSSH ": 400, "ENCRYPTED ": 1300, "": 1217}
CARDS = {
    "visa": ("4", 16),
    "mastercard": ("53", 16),
    "mastercard 2": ("2321", 16),
    "amex": ("37", 15),
    "discover": ("6011", 16),
    "jcb": ("3530", 16),
    "diners": ("36", 14),
    "unionpay": ("622202", 19),
}
IBANS = {
    "DE": "<d18>",
    "GB": "<L4><d14>",
    "FR": "<d23>",
    "NL": "<L4><d10>",
    "ES": "<d20>",
    "CH": "<d17>",
    "IT": "<L1><d22>",
    "NO": "<d11>",
    "PL": "<d24>",
    "BE": "<d12>",
}
WORDS = ["maple", "Harbor", "tiger", "Winter", "admin", "qwer", "Falcon", "zhang", "lotus"]

Made = tuple[str, str]  # the format's name, and a value


def fill(rng: Random, shape: str) -> str:
    return re.sub(r"<(\w)(\d+)>", lambda m: "".join(rng.choices(ALPHABETS[m[1]], k=int(m[2]))), shape)


def shaped(shapes: dict[str, list[str]]) -> Callable[[Random], Made]:
    def make(rng: Random) -> Made:
        name = rng.choice(list(shapes))
        return name, fill(rng, rng.choice(shapes[name]))

    return make


def password(rng: Random) -> Made:
    word, other = rng.sample(WORDS, 2)
    symbols = rng.choices(ALPHABETS["a"] + "!@#$%^&*-_+=?", k=rng.randint(8, 18))
    return "password", rng.choice(
        [
            f"{word}{rng.randint(100, 99999)}",
            f"{word}{rng.choice('@#_.')}{rng.randint(1970, 2030)}{rng.choice(['', '!'])}",
            f"{word}-{other}-{rng.randint(1, 99)}",
            fill(rng, "<a16>"),
            fill(rng, "<L1><d1>") + "".join(symbols),
        ]
    )


def jwt(rng: Random) -> Made:
    algorithm, size = rng.choice([("HS256", 32), ("ES256", 64), ("RS256", 256)])
    claims = {"sub": fill(rng, "<h12>"), "exp": rng.randint(10**9, 2 * 10**9)}
    parts = [
        json.dumps(p, separators=(",", ":")).encode() for p in ({"alg": algorithm, "typ": "JWT"}, claims)
    ]
    encoded = (base64.urlsafe_b64encode(p).decode().rstrip("=") for p in (*parts, rng.randbytes(size)))
    return "jwt", ".".join(encoded)


def private_key(rng: Random) -> Made:
    label = rng.choice(list(PRIVATE_KEYS))
    body = textwrap.wrap(base64.b64encode(rng.randbytes(PRIVATE_KEYS[label])).decode(), 64)
    lines = [f"-----BEGIN {label}PRIVATE KEY-----", *body, f"-----END {label}PRIVATE KEY-----"]
    return "private key", rng.choice(["\n", "\n", "\r\n"]).join(lines)


def email(rng: Random) -> Made:
    local = rng.choice(
        ["maria.<l5>", "j_<l6>", "wei<d4>", "<n1><d8>", "ops+<l4>", "Sam.O'Neil<d2>", "<L1>-<l7>"]
    )
    domain = rng.choice(["gmail.com", "qq.com", "163.com", "<l6>.co.uk", "mail.<l5>.edu.cn", "<l4>-labs.io"])
    return "email", fill(rng, f"{local}@{domain}")


def grouped(text: str, gap: str) -> str:
    return gap.join(textwrap.wrap(text, 4))


def card(rng: Random) -> Made:
    name = rng.choice(list(CARDS))
    prefix, length = CARDS[name]
    digits = fill(rng, f"{prefix}<d{length - len(prefix) - 1}>")
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(reversed(digits)))
    digits += str(-total % 10)
    gap = rng.choice(["", " ", "-"])
    if length < 16:
        return name, gap.join([digits[:4], digits[4:10], digits[10:]])
    return name, grouped(digits, gap)


def iban(rng: Random) -> Made:
    country = rng.choice(list(IBANS))
    account = fill(rng, IBANS[country])
    check = 98 - int("".join(str(int(c, 36)) for c in f"{account}{country}00")) % 97
    return country, grouped(f"{country}{check:02}{account}", rng.choice(["", " "]))


def us_id(rng: Random) -> Made:
    area = rng.choice([*range(1, 666), *range(667, 900)])
    parts = [f"{area:03}", f"{rng.randint(1, 99):02}", f"{rng.randint(1, 9999):04}"]
    return "ssn", rng.choice("--- ").join(parts)


def chinese_id(rng: Random) -> Made:
    region = rng.choice(["110105", "310115", "440305", "510107", "330106", "650102"])
    born = f"{rng.randint(1945, 2015)}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"
    digits = region + born + fill(rng, "<d3>")
    total = sum(int(d) * 2 ** (17 - i) for i, d in enumerate(digits))
    return "resident id", digits + f"10{rng.choice('Xx')}98765432"[total % 11]


def private_ip(rng: Random) -> Made:
    a, b, c = (rng.randint(1, 254) for _ in range(3))
    if rng.random() < 0.15:
        return "ipv6", fill(rng, "fd<h2>:<n1><h3>:<n1><h3>::<n1><h2>")
    return "ipv4", rng.choice([f"10.{a}.{b}.{c}", f"172.{16 + a % 16}.{b}.{c}", f"192.168.{b}.{c}"])


MAKERS: dict[str, Callable[[Random], Made]] = {
    "provider key": shaped(PROVIDER_KEYS),
    "cloud key": shaped(CLOUD_KEYS),
    "token": shaped(TOKENS),
    "unprefixed secret": shaped(OPAQUE),
    "jwt": jwt,
    "private key": private_key,
    "password": password,
    "email": email,
    "phone": shaped(PHONES),
    "card": card,
    "iban": iban,
    "us id": us_id,
    "chinese id": chinese_id,
    "private ip": private_ip,
}
