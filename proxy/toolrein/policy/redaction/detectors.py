"""The built-in formats of secrets and personal data, and the checksums that rule out look-alikes.

Where two detectors match the same span, the one that is listed first gives its kind.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date
from ipaddress import IPv6Address
from itertools import pairwise
from typing import NamedTuple

from toolrein.policy.redaction.findings import Group
from toolrein.policy.redaction.keys import KEYS, OTHER_KEYS, is_generated

_CARD = re.compile(
    rb"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|6\d)\d{14}|(?:62|35)\d{14,17}|3[47]\d{13}|3[0689]\d{12}"
)
# Stricter than `_REFERENCE`, for a field whose name says that it holds a secret.
VARIABLE = re.compile(r"\$\{\w+\}|\$[A-Z]+(?:_[A-Z0-9]+)*")
_TIMESTAMP = re.compile(rb"20\d\d(?:0[1-9]|1[0-2])")
_NOT_EMAIL = re.compile(rb"(?i)^git@|\.(?:png|jpe?g|gif|svg|webp|js|css|json|service|tgz)$")
_REFERENCE = re.compile(
    rb"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\$env:\w+|\$[{(].*|%\w+%|%s|\{\{.*|\{[\w.]*\}|<[\w -]+>|[*xX.]{3,}"
    rb"|\[REDACTED:.*|<[\w -]+>(?:\]|:<[\w -]+>)|\w{1,8}[_-](?:\*{3,}|\.{3})",
    re.DOTALL,
)


def digits(value: bytes) -> bytes:
    return re.sub(rb"\D", b"", value)


def is_card(value: bytes) -> bool:
    number = digits(value)
    if not _CARD.fullmatch(number) or _TIMESTAMP.match(number):
        return False
    weighted = ((digit - 48) * (1 + place % 2) for place, digit in enumerate(reversed(number)))
    return sum(each // 10 + each % 10 for each in weighted) % 10 == 0


def is_iban(value: bytes) -> bool:
    compact = re.sub(r"[ -]", "", value.decode())
    if not 15 <= len(compact) <= 34 or len(digits(value)) < 8:
        return False
    if len(compact) > 28 and re.fullmatch(r"(?i)[0-9a-f]+", compact):
        return False  # One hex digest in 97 passes the checksum.
    return int("".join(str(int(character, 36)) for character in compact[4:] + compact[:4])) % 97 == 1


def is_chinese_id(value: bytes) -> bool:
    try:
        date(int(value[6:10]), int(value[10:12]), int(value[12:14]))
    except ValueError:
        return False
    total = sum((digit - 48) * pow(2, 17 - place, 11) for place, digit in enumerate(value[:17]))
    return b"10X98765432"[total % 11] == value.upper()[17]


def is_ssn(value: bytes) -> bool:
    number = digits(value)
    if len(number) != 9:
        return False
    return number[:3] not in (b"000", b"666") and number[3:5] != b"00" and number[5:] != b"0000"


def is_phone(value: bytes) -> bool:
    decimal_or_time = re.fullmatch(rb"\+(?:\d+\.\d+|20\d\d[01]\d[0-3]\d{7})", value)
    return 7 + value.startswith(b"+") <= len(digits(value)) <= 15 and not decimal_or_time


def is_chinese_mobile(value: bytes) -> bool:
    """Not a round amount, nor a size in whole pages of memory."""
    return not value.isdigit() or (int(value) % 4096 != 0 and int(value) % 100_000 != 0)


def is_french_phone(value: bytes) -> bool:
    """Five pairs of digits, and not a row of bytes or a count such as `01 02 03 04 05`."""
    pairs = re.split(rb"[ .-]", value)
    return len(pairs) == 5 and not all(int(b) - int(a) in (0, 1) for a, b in pairwise(pairs))


def is_address(value: bytes) -> bool:
    return all(int(part) < 256 for part in value.split(b"."))


def is_email(value: bytes) -> bool:
    """Not an SSH remote, nor a file such as `logo@2x.png`."""
    return not _NOT_EMAIL.search(value)


def is_basic_login(value: bytes) -> bool:
    try:
        login = b64decode(value + b"==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def looks_random(value: bytes) -> bool:
    """Unlike words joined by dashes: it has a long run of letters and digits, or mixes case throughout."""
    if len(re.findall(rb"[a-z][A-Z]|[A-Za-z]\d", value)) >= 4:
        return True
    return re.search(rb"[A-Za-z0-9]{16}", value) is not None


def is_literal(value: bytes) -> bool:
    """Not a variable, a template's slot or a value that is masked already."""
    return bool(value.strip()) and not _REFERENCE.fullmatch(value)


def is_ipv6(value: bytes) -> bool:
    try:
        IPv6Address(value.decode())
    except ValueError:
        return False
    return True


class Detector(NamedTuple):
    kind: str
    group: Group
    # RE2 over UTF-8 bytes. The value is the first group that took part, or else the whole match.
    pattern: str
    check: Callable[[bytes], bool] | None = None
    # True for a number that must not be part of a longer one, or be labelled as an order number or the like.
    standalone: bool = False


# One shell word, quoted or bare.
_WORD = r"""(?:\\*"([^"\n]*[^"\n\\])|'([^'\n]+)|([^\s"'\\;|&`-][^\s"'\\;|&`]*))"""
# The rest of one shell command, up to a flag.
_THEN = r"\b(?:[^\n;|&]|\\\n)*?[ \t]"
_LABEL_END = r"""(?:[\s"'\\:=#.>]|：|是|为|is\b){0,8}"""
_PHONE_LABEL = (
    r"(?i:(?:phone|mobile?|\bt(?:e|é)l|tel(?:e|é)fon[eo]?|\bcell|\bfax|whatsapp)(?:[ _-]?(?:number|nummer|no))?"
    r"|电话|電話|手机号?|号码)"
)
# host:port:database:user:password. A user has a letter past `f`, which rules out IPv6 addresses.
_PGPASS = (
    r"[\w*]:(?:\d{4,5}|\*):[A-Za-z_*][\w.-]*:(?:\*|[\w.@-]*[g-zG-Z][\w.@-]*):"
    r"""((?:[^\s:"'\\]|\\+[^\s"'])+)(?:[\r\n"']|\\+"|$)"""
)
# As UTF-8: letters of the Latin, Greek, Cyrillic, Hebrew, Arabic and Indic scripts, and then those of Chinese,
# Japanese and Korean. Text in the latter runs up to an address with no space, so the two sets never mix.
_LETTER = (
    r"(?:\xc3[\x80-\x96\x98-\xb6\xb8-\xbf]|[\xc4-\xd7\xd9-\xdb][\x80-\xbf]"
    r"|\xd8[\xa0-\xbf]|(?:\xe0[\xa4-\xb7]|\xe1[\xb8-\xbb])[\x80-\xbf])"
)
_CJK = r"(?:(?:\xe3[\x81-\x83]|[\xe4-\xed][\x80-\xbf])[\x80-\xbf])"
_DOMAIN = (
    rf"(?:(?:(?:[A-Za-z0-9-]|{_LETTER})+|{_CJK}+)\.)+"
    rf"(?:xn--[a-z0-9]+|[A-Za-z]{{2,}}|{_LETTER}{{2,}}|中国|中國|公司|网络|香港|台湾|台灣|日本|한국)"
)
# What a sentence says just before an address: "to", "is", "contact", "mailbox".
_LEAD_IN = "给|給|到|至|是|为|把|和|联系|邮箱|は|を"
# An apostrophe belongs to an address only in a name such as O'Neil. Elsewhere it opens a string.
_MAILBOX = rf"(?:(?:\w[\w.+-]*)?[OD]'|\w[\w.+-]*[._][od]'|\bo')?(?:\w|{_LETTER})(?:[\w.+-]|{_LETTER})*"

DETECTORS = (
    *(Detector(kind, "secret", rf"\b(?:{form})", looks_random) for kind, form in KEYS.items()),
    Detector("api_key", "secret", rf"\b(?:{OTHER_KEYS})", is_generated),
    # AWS's secret has no prefix, but follows its id or a prompt.
    Detector(
        "aws_key",
        "secret",
        r"""(?:\bA[KS]IA[A-Z0-9]{16}|(?i:secret access key) \[[\w*]+\])[\s"'\\,;:|]+([A-Za-z0-9+/]{40,})""",
        looks_random,
    ),
    # WordPress's keys and salts.
    Detector(
        "secret", "secret", r"'(?:AUTH|SECURE_AUTH|LOGGED_IN|NONCE)_(?:KEY|SALT)', *'([^'\n]+)'", is_generated
    ),
    Detector(
        "webhook",
        "secret",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
        r"|/bot/v2/hook/|/webhook/send\?key=|/IncomingWebhook/)([\w/-]{20,})",
    ),
    Detector("token", "secret", r"\b(?i:bearer) +([\w.~+/-]{11,}[\w~+/-]=*)", looks_random),
    Detector("token", "secret", r"[?&]sig=([\w%+/=-]{20,})"),
    Detector("password", "secret", r"\b(?i:basic) +([A-Za-z0-9+/]{8,}=*)", is_basic_login),
    *(
        Detector("password", "secret", pattern, is_literal)
        for pattern in (
            r"""\w://[^\s:/?#"'\[]*:([^\s/"]+)@[\w\[${]""",
            r"""\b[\w.-]+:([^\s/"]+)@tcp\(""",
            rf"\b(?:mysql|mariadb)\w*{_THEN}-p{_WORD}",
            r"""\w;(?:Password|Pwd)=([^\s;"']+);""",
            _PGPASS,
            r"""\blogin[ \t]+\S+\s+password[ \t]+([^\s"'\\]+)[ \t\r]*(?:\n|$)""",
            rf"\bsshpass +-p *{_WORD}",
            rf"\b(?:(?:docker|podman|az|oc|cf|registry) login|mongo(?:sh|dump|restore)?){_THEN}-p +{_WORD}",
            rf"\bredis-cli{_THEN}-a +{_WORD}",
            rf"\b(?:sqlcmd|bcp|ipmitool|unzip|zip){_THEN}-P +{_WORD}",
            rf"\bldap(?:search|add|modify|delete){_THEN}-w +{_WORD}",
            rf"\bcurl{_THEN}(?:-[a-zA-Z]*[uU] *|--(?:proxy-)?user[ =])"
            r"""(?:\\*"[^\s:"]*:([^"\n]*[^"\n\\])|'[^\s:']*:([^'\n]+)|[^\s:"']*:([^\s"'\\]+))""",
            rf"\s-pass(?:in|out)? +pass:{_WORD}",
            rf"\s-(?:storepass|keypass) +{_WORD}",
            rf"\b(?:aws_secret_access_key|aws_session_token|requirepass) +{_WORD}",
            r"""\becho +["']?([^\s"']+)["']? *\| *(?:sudo -S|chpasswd|[\w .:/-]{0,80}--password-stdin)""",
            r"(?i:\bidentified (?:with \w+ )?by|\b(?:with|encrypted|login) password) +'([^'\n]+)'",
        )
    ),
    Detector("email", "pii", rf"{_MAILBOX}@{_DOMAIN}", is_email),
    Detector("email", "pii", rf"(?:{_CJK}*(?:{_LEAD_IN}))?({_CJK}+@{_DOMAIN})", is_email),
    Detector("chinese_id", "pii", r"\b[1-8]\d{5}(?:19|20)\d{9}[\dXx]\b", is_chinese_id, True),
    Detector("chinese_id", "pii", rf"身份证(?:号码?)?{_LABEL_END}(\d{{17}}[\dXx]|\d{{15}})\b"),
    # Each layout is a detector of its own, so that digits after a number cannot spoil its checksum.
    *(
        Detector("card", "pii", rf"\b[2-6]\d{{3}}{layout}\b", is_card, True)
        for layout in (
            r"\d{9,15}",
            r"(?:[ -]\d{4}){3}",
            r"(?:[ -]\d{4}){3}[ -]\d{3}",
            r"[ -]\d{6}[ -]\d{4,5}",
        )
    ),
    Detector("iban", "pii", r"\b[A-Za-z]{2}\d\d[A-Za-z0-9]{11,30}\b", is_iban),
    *(
        Detector("iban", "pii", rf"\b[A-Z]{{2}}\d\d(?:[ -][A-Z0-9]{{4}}){{{blocks}}}{tail}\b", is_iban)
        for blocks in range(2, 8)
        for tail in ("", "[ -][A-Z0-9]{1,3}")
    ),
    Detector("ssn", "pii", r"\b\d{3}-\d\d-\d{4}\b", is_ssn, True),
    # Takes in the numbers on either side, so that a row of figures fails the check.
    Detector("ssn", "pii", r"\b(?:\d+ )*\d{3} \d\d \d{4}(?: \d+)*\b", is_ssn, True),
    Detector(
        "ssn",
        "pii",
        rf"(?i:ssn|社保号|social[ _]?security(?:[ _]?(?:number|no))?){_LABEL_END}(\d{{3}} ?\d\d ?\d{{4}})\b",
        is_ssn,
    ),
    Detector("phone", "pii", r"\B\+[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,13}\b", is_phone),
    Detector(
        "phone",
        "pii",
        r"(?:\b1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\b\d{3}-\d{3}-|\b[2-9]\d\d(?:\.\d{3}\.| [2-9]\d\d ))\d{4}\b",
        standalone=True,
    ),
    Detector("phone", "pii", r"\b1[3-9]\d(?:\d{8}|[ -]\d{4}[ -]\d{4})\b", is_chinese_mobile, True),
    # Takes in the pairs on either side, so that a longer row fails the check.
    Detector(
        "phone",
        "pii",
        r"\b(?:(?:\d[\da-fA-F]|[a-fA-F]\d) )*0[1-9](?:(?: \d\d){4}(?: \d[\da-fA-F]\b)*|(?:\.\d\d){4}|(?:-\d\d){4})\b",
        is_french_phone,
        True,
    ),
    Detector("phone", "pii", r"\b00[1-9]\d{1,2} (?:\(0\) ?)?[1-9](?: \d\d){4}\b", standalone=True),
    Detector(
        "phone",
        "pii",
        r"\b0(?:(?:10|2\d|[3-9]\d\d)-[2-9]\d{6,7}|7\d{3} \d{6}|20 \d{4} \d{4}"
        r"|1[1-6]1 \d{3} \d{4}|[1789]0-\d{4}-\d{4}|4\d\d \d{3} \d{3}|1[5-7]\d[ /]\d{7,8})\b",
        standalone=True,
    ),
    Detector("phone", "pii", rf"{_PHONE_LABEL}{_LABEL_END}([+(]?\d(?:[ ().-]{{0,2}}\d){{6,14}})\b", is_phone),
    Detector(
        "private_ip",
        "network",
        r"\b(?:10\.\d{1,3}|192\.168|172\.(?:1[6-9]|2\d|3[01])|169\.254|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))"
        r"\.\d{1,3}\.\d{1,3}\b",
        is_address,
        True,
    ),
    Detector(
        "private_ip",
        "network",
        r"(?i)\b(?:fd[0-9a-f]{2}|fc00|fe80)(?:::?[0-9a-f]{1,4}){1,7}\b",
        is_ipv6,
    ),
)
