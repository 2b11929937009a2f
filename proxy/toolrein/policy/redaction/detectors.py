"""The built-in formats of secrets and personal data, and the checksums that rule out look-alikes.

Where two detectors match the same span, the one that is listed first gives its kind.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date
from ipaddress import IPv6Address
from typing import NamedTuple

from toolrein.policy.redaction.findings import Group

_CARD = re.compile(
    rb"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|6\d)\d{14}|(?:62|35)\d{14,17}|3[47]\d{13}|3[0689]\d{12}"
)
# Stricter than `_REFERENCE`, for a field whose name says that it holds a secret.
VARIABLE = re.compile(r"\$\{\w+\}|\$[A-Z]+(?:_[A-Z0-9]+)*")
_TIMESTAMP = re.compile(rb"20\d\d(?:0[1-9]|1[0-2])")
_REFERENCE = re.compile(
    rb"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\$env:\w+|\$[{(].*|%\w+%|%s|\{\{.*|\{[\w.]*\}|<[\w -]+>|[*xX.]{3,}"
    rb"|\[REDACTED:.*",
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
    signed_decimal = re.fullmatch(rb"\+\d+\.\d+", value)
    return 7 + value.startswith(b"+") <= len(digits(value)) <= 15 and not signed_decimal


def is_address(value: bytes) -> bool:
    return all(int(part) < 256 for part in value.split(b"."))


def is_email(value: bytes) -> bool:
    """Not an SSH remote, nor a file such as `logo@2x.png`."""
    return not re.search(rb"(?i)^git@|\.(?:png|jpe?g|gif|svg|webp|js|css|json|service|tgz)$", value)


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


_KEYS = {
    "toolrein_key": r"tr[ka]_[\w-]{43,}",
    "anthropic_key": r"sk-ant-[\w-]{20,}",
    "openrouter_key": r"sk-or-v1-\w{20,}",
    "openai_key": r"sk-[\w-]{20,}",
    "google_key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{30,}",
    "aws_key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/]{60,}=*",
    "alibaba_key": r"LTAI[A-Za-z0-9]{12,30}\b",
    "tencent_key": r"AKID[A-Za-z0-9]{28,40}\b",
    "azure_key": r"[\w~.]{3}\dQ~[\w~.-]{31,34}",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "gitlab_token": r"gl(?:pat|rt|dt|ptt|cbt)-[\w-]{20,}(?:\.\w{2}\.\w{9})?",
    "slack_token": r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{16,}",
    "stripe_key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}=*",
    "huggingface_token": r"hf_[A-Za-z0-9]{30,}",
    "npm_token": r"npm_[A-Za-z0-9]{30,}",
    "pypi_token": r"pypi-Ag[\w-]{40,}",
    "sendgrid_key": r"SG\.[\w-]{16,}\.[\w-]{30,}",
    "twilio_key": r"SK[0-9a-f]{32}\b",
    "telegram_token": r"(?:bot)?(\d{8,10}:AA[\w-]{30,})",
    "discord_token": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    "api_key": (
        r"(?:gsk_|xai-|pplx-|r8_|fw_|csk-|do[opr]_v1_|shp(?:at|ss|ca|pa)_|lin_api_|ntn_|secret_|sbp_|key-"
        r"|dapi|dp\.(?:pt|st)\.|sk_)[A-Za-z0-9]{32,}"
        r"|(?:nvapi-|tvly-|pcsk_|lsv2_|glsa_|glc_|hv[sb]\.|dckr_pat_|sntry[su]_|PMAK-|ATATT3|figd_|tskey-"
        r"|sq0(?:atp|csp)-|sb_secret_|AGE-SECRET-KEY-1)[\w-]{22,}(?:=\w*)?"
        r"|[0-9a-f]{32}(?:-us\d{1,2}|\.[A-Za-z0-9]{16})\b|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}\b"
    ),
    "jwt": r"eyJ[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]+){0,3}",
}

_PEM_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{0,100}\n"
# One shell word, quoted or bare.
_WORD = r"""(?:\\*"([^"\n]*[^"\n\\])|'([^'\n]+)|([^\s"'\\;|&`-][^\s"'\\;|&`]*))"""
# The rest of one shell command, up to a flag.
_THEN = r"\b(?:[^\n;|&]|\\\n)*?[ \t]"
_LABEL_END = r"""(?:[\s"'\\:=#.>]|：|是|为|is\b){0,8}"""
_PHONE_LABEL = r"(?i:(?:phone|mobile|\btel|\bcell|\bfax|whatsapp)(?:[ _-]?(?:number|no))?|电话|手机号?|号码)"
# An apostrophe belongs to an address only in a name such as O'Neil. Elsewhere it opens a string.
_MAILBOX = r"(?:(?:\w[\w.+-]*)?[OD]'|\w[\w.+-]*[._][od]'|\bo')?\w[\w.+-]*"

DETECTORS = (
    # The closing line is optional: arguments get cut off.
    Detector(
        "private_key",
        "secret",
        rf"-----BEGIN {_PEM_LABEL}(?:{_PEM_HEADER}|[\s\\]*[A-Za-z0-9+/=]+|\s+{_PEM_HEADER})+"
        rf"(?:[\s\\]*-----END {_PEM_LABEL})?",
    ),
    *(Detector(kind, "secret", rf"\b(?:{form})", looks_random) for kind, form in _KEYS.items()),
    Detector(
        "webhook",
        "secret",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"
        r"|/bot/v2/hook/|/webhook/send\?key=)([\w/-]{20,})",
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
    Detector("email", "pii", rf"{_MAILBOX}@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{{2,}}", is_email),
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
    Detector("phone", "pii", r"\b1[3-9]\d(?:\d{8}|[ -]\d{4}[ -]\d{4})\b", standalone=True),
    Detector(
        "phone",
        "pii",
        r"\b0(?:(?:10|2\d|[3-9]\d\d)-[2-9]\d{6,7}|7\d{3} \d{6}|20 \d{4} \d{4})\b",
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
