"""Finds secrets by the name before them: `password=x`, `--token x`, `"api_key": "x"`, `密码是x`.

`is_sensitive` decides whether the name of a field, variable, header or flag suggests a secret. In text, RE2
finds the names. The value after each is parsed in Python, as its end depends on how it began.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import re2

from toolrein.policy.redaction.detectors import VARIABLE, is_literal, looks_random
from toolrein.policy.redaction.findings import FIELD, SensitiveSpan, compile_bytes
from toolrein.policy.redaction.words import is_setting

CHINESE_NAMES = "密码|密碼|口令|密钥|密鑰|秘钥|私钥|私鑰|令牌|凭据|验证码|授权码|助记词"
# Every sensitive name holds one of these, which lets a scan skip all other names.
HINTS = f"pass|pwd|secret|token|key|auth|cred|cookie|cv[vc]|otp|mnemonic|phrase|code|sess|sig|{CHINESE_NAMES}"

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_SUFFIXES = frozenset(
    {"value", "hash", "confirm", "confirmation", "plain", "plaintext", "b", "base", "hex", "pem", "raw"}
    | {"str", "string", "header", "prod", "production", "dev", "test", "staging", "old", "new", "again"}
)
_ENDING = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|credential|authorization|mnemonic|(?:seed|recovery)phrase"
    r"|(?:api|access|secret|private|signing|encryption|master|license|subscription|account|auth|app|admin)key"
    r"|(?:access|refresh|auth|api|bearer|session)token|(?:security|verification|recovery|otp|mfa|auth)code"
    rf"|clientkeydata|sessid|xamzsignature|{CHINESE_NAMES})s?$"
)
_LAST_WORDS = frozenset({"pwd", "cvv", "cvc", "otp", "totp", "creds"})
_WHOLE_NAMES = frozenset({"auth", "basicauth", "cookie", "cookies", "setcookie", "cookieheader", "pass"})
_PASS_PREFIXES = frozenset(
    {"db", "user", "admin", "root", "smtp", "mail", "email", "ftp", "ssh", "mysql", "pg", "redis", "proxy"}
    | {"auth", "login", "wifi", "key", "store", "database", "postgres", "default"}
)
# Tokens of pagination, of language models and of blockchains.
_HARMLESS_TOKEN_PREFIXES = frozenset(
    {"page", "next", "prev", "previous", "continuation", "pagination", "cursor", "sync", "resume"}
    | {"idempotency", "cancellation", "cancel", "max", "min", "num", "per", "first", "last", "start", "end"}
    | {"stop", "eos", "bos", "pad", "unk", "sep", "cls", "mask", "from", "to", "base", "quote", "input"}
    | {"output"}
)
# A flag about a secret, such as `has_password`, is not one.
_FLAG_PREFIXES = frozenset({"has", "is", "use", "no", "show", "require", "requires", "include", "ask"})
_LONGEST_NAME = 100

_QUOTE = r"""\\*["']"""
_NAME = rf"[\w-]*(?i:(?:api|access|secret|private) key|{HINTS})[\w-]*"
# Group 1 is the name; the match ends where the value begins. A reversed pair has the value first.
PATTERNS = {
    "key": rf"({_NAME}){_QUOTE}\s*(?::|=>)\s*",
    "pair": rf"(?i:name|key)(?:{_QUOTE})?\s*:\s*(?:{_QUOTE})?({_NAME})(?:{_QUOTE})?[\s,]+"
    rf"(?:{_QUOTE})?(?i:value)(?:{_QUOTE})?\s*:\s*",
    "reversed_pair": rf"(?i:value){_QUOTE}\s*:\s*({_QUOTE})[^\n{{}}]*?{_QUOTE},\s*"
    rf"{_QUOTE}(?i:name|key){_QUOTE}\s*:\s*{_QUOTE}({_NAME})",
    "assignment": rf"({_NAME})(?:{_QUOTE}\]|: ?str)?[ \t]*(?::=|=>|[:=]|：)[ \t]*",
    "flag": rf"\B(--{_NAME})(?:[ \t]+|{_QUOTE}, *)",
    "call": rf"(?:(?i:define|env|header|property|environ\.get|\b(?:set|put|setdefault))\(\s*{_QUOTE}(?:[\w-]+\.)*"
    rf"|#define[ \t]+|\b(?:key|name)={_QUOTE})({_NAME})(?:{_QUOTE}(?:\s*,\s*|\s+value=)|[ \t]+)",
    "element": rf"<({_NAME})>",
    "prose": rf"({_NAME})(?: (?:(?:(?:for|of|on)(?: [\w.@-]+){{1,3}}? )?(?:is|was)|to):? "
    r"| ?(?:是|为|為|改成|改为|设为|设置为)(?::|：)? ?)`?",
    "adjacent": rf"({CHINESE_NAMES}|\b(?i:password) ) ?",
}

# `PWD` is the working directory in a shell, and the password in an ODBC connection string.
_NOT_A_PATH = re.compile(rb"""(?<==)(?:\\*+["'])?+(?![/~.$\\]|[A-Za-z]:)""")
_OPENING = re.compile(rb"""(\\*+)(["'])""")
_AFTER_A_STRING = re.compile(rb" *+(?:[\r\n),;+}\]]|% |$)|\.\w+\(")
_QUOTES = re.compile(rb"""(?<!\\)(\\*+)(["'])|[\[\]{}]""")
_BARE = re.compile(rb"""(?:[^\s"'`\\&;,<\x80-\xff]|[&;,](?=[\w!@#$%^*]++(?![=(.-])))++""")
_SCALAR = re.compile(rb"(?:[^,}\]\n\\]|\\++(?!\"))++")
_COOKIES = re.compile(rb"""[^\r\n"'\\\x80-\xff]++""")
_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token|bot|apikey|digest) +")
_EMPTY = re.compile(rb"(?i)(?:null|none|nil|true|false|undefined)\b")
_CODE = re.compile(
    rb"[A-Za-z_][\w.:]*[(\[]|[=>({\[|]|[A-Za-z_]+(?:\.[A-Za-z_]\w*)+[)\]}]*$|[a-z_]+(?:_[a-z]+)[)\]}:]*$"
    rb"|(?i:str|string|int|bool|bytes|any|await|new|yes|no|required|optional|secretstr)[)\]}:]*$|[~.]?/[a-z]+/"
)
_WORD = re.compile(rb"[A-Za-z][a-z]*(?:[A-Z/-][a-z]+)*[.!?:)\]}]*|\d{1,3}[.)]?|\W+")
_IDENTIFIER = re.compile(rb"(?:_?[a-z]+|_?[A-Z]+)?(?:[A-Z][a-z]{2,}|[_.][A-Z]?[a-z]{2,}|_[A-Z]{2,})+[)\]}:]*")
# A negation, a member, the end of a call, a string's prefix, a link, or emphasis.
_EXPRESSION = re.compile(
    rb"![01](?:,|$)|![a-z]+\.[a-z]+$|(?:this|self)\.|[a-z_]+\)\.[a-z_]+\(|:[A-Z][a-z]+$|https?://[^@?]*$|\*[a-z]+\*$"
)
_ANY_HINT = re.compile(HINTS.encode(), re.IGNORECASE)
_STRING_PREFIX = re.compile(rb"""(?:[fbru]|rb|rf)(?=\\*["'])""")
_LINKING_WORDS = frozenset(b"to for if is in or and which that with when was option options flag".split())
# How much of a bare value is read to judge it, which keeps the scan linear when many are rejected.
_LOOKAHEAD = 200

Span = tuple[int, int]


def is_sensitive(name: str) -> bool:
    return _is_sensitive(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _is_sensitive(name: str) -> bool:
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    if not words or (len(words) > 1 and words[0] in _FLAG_PREFIXES) or name in ("PWD", "OLDPWD", "PASS"):
        return False
    before = words[-2] if len(words) > 1 else ""
    if words[-1] == "token":
        return before not in _HARMLESS_TOKEN_PREFIXES
    if words[-1] == "pass" and before:
        return before in _PASS_PREFIXES
    joined = "".join(words)
    return words[-1] in _LAST_WORDS or joined in _WHOLE_NAMES or _ENDING.search(joined) is not None


def kind_for(name: str) -> str:
    if re.search(r"(?i)pass|pwd|密码|密碼|口令", name):
        return "password"
    return "token" if re.search(r"(?i)token|令牌", name) else "secret"


def find_named(form: str, data: bytes) -> Iterator[SensitiveSpan]:
    """The values of sensitive names that are written in one of the forms in `PATTERNS`."""
    reversed_pair = form == "reversed_pair"

    def read(match: Any) -> SensitiveSpan | None:
        name = match.group(2 if reversed_pair else 1).decode("utf-8", "replace")
        if not is_sensitive(name) and not (name == "PWD" and _NOT_A_PATH.match(data, match.end())):
            return None
        span = _secret_span(form, name, data, match.start(1) if reversed_pair else match.end())
        if not span or is_setting(data[span[0] : span[1]].decode("latin-1")):
            return None
        return SensitiveSpan(*span, kind_for(name), "secret")

    return _each(compile_bytes(PATTERNS[form]), data, read)


_SEPARATOR = re.compile("=|:|：".encode())  # far quicker to look for than a whole assignment


def find_fields(names: frozenset[str], data: bytes) -> Iterator[SensitiveSpan]:
    """The values assigned to any of `names`: a tool's `redact` list, applied to text that is not JSON."""

    def read(match: Any) -> SensitiveSpan | None:
        start, end = _whole_value(data, match.end())
        return SensitiveSpan(start, end, FIELD, "secret") if start < end else None

    return _each(_field_pattern(names), data, read) if _SEPARATOR.search(data) else iter(())


@lru_cache(maxsize=256)
def _field_pattern(names: frozenset[str]) -> Any:
    choices = "|".join((r"\b" if re.match(r"(?a)\w", name) else "") + re2.escape(name) for name in names)
    return re2.compile(rf"(?i:{choices})(?:(?:{_QUOTE})?\s*(?:=>|[:=：])\s*)".encode())


def _each(pattern: Any, data: bytes, read: Callable[[Any], SensitiveSpan | None]) -> Iterator[SensitiveSpan]:
    position = 0
    while match := pattern.search(data, position):
        finding = read(match)
        position = max(finding.end if finding else 0, match.end())
        if finding:
            yield finding


def _secret_span(form: str, name: str, data: bytes, start: int) -> Span | None:
    if prefix := _STRING_PREFIX.match(data, start):
        start = prefix.end()
    opening = _OPENING.match(data, start)
    if _EMPTY.match(data, start) or (form == "call" and not opening):
        return None
    if name.lower() == "pass" and form == "prose":  # the verb, as in "flags to pass to gcc"
        return None
    if opening:
        # In `input("Password: ")` the quote closes a string.
        if form not in ("key", "pair") and _AFTER_A_STRING.match(data, opening.end()):
            return None
        start, end = opening.end(), _closing_quote(data, opening)
    elif form == "key" and data[start : start + 1] in (b"{", b"["):
        end = _closing_bracket(data, start)
    elif (
        form == "key" and not _CODE.match(data[start : start + _LOOKAHEAD].split(b",")[0]) and _is_json(data)
    ):
        end = _end_of(_SCALAR, data, start)
    elif name.lower().endswith("cookie") and re.match(rb"[\w.-]{1,100}=", data[start : start + _LOOKAHEAD]):
        end = _end_of(_COOKIES, data, start)
    else:
        scheme = _SCHEME.match(data, start)
        return _bare_span(form, name, data, scheme.end() if scheme else start)
    if scheme := _SCHEME.match(data, start, end):
        start = scheme.end()
    value = data[start : min(end, start + _LOOKAHEAD)]
    if prefix and b"f" in prefix[0] and b"{" in value:  # a template
        return None
    if form in ("key", "pair") and re.match(rb"\$\w", value):
        return None if VARIABLE.fullmatch(value.decode("latin-1")) else (start, end)
    return (start, end) if (value.startswith(b"{") and not opening) or is_literal(value) else None


def _is_json(data: bytes) -> bool:
    """Whether the text starts like JSON. There a bare word after a key is a value; in code, a variable."""
    return data.startswith((b"{", b"["))


def _bare_span(form: str, name: str, data: bytes, start: int) -> Span | None:
    ahead = _BARE.match(data, start, start + _LOOKAHEAD)
    if not ahead or not is_literal(value := ahead[0]) or value.startswith(b"-"):
        return None
    # A shell has no bare variables: there, `my_word` is the value itself.
    in_shell = form == "flag" or (name.isupper() and data.endswith(name.encode() + b"=", 0, start))
    if _CODE.match(value) and not (in_shell and re.fullmatch(rb"\w+[_.][\w.]+", value)):
        return None
    if _EXPRESSION.match(value) or value in _LINKING_WORDS:
        return None
    if form == "assignment" and not in_shell and _is_identifier(name, data, ahead):
        return None
    in_prose = form in ("prose", "adjacent")
    if in_prose and (len(value) < 4 or value.startswith((b":", b"/", b"_"))):
        return None
    if _WORD.fullmatch(value) and not looks_random(value) and not _word_is_secret(form, name, data, ahead):
        return None
    end = _end_of(_BARE, data, start)
    unopened = bytes(close for opened, close in (b"()", b"[]", b"{}") if opened not in value)
    end = start + len(data[start:end].rstrip(unopened + (b"." if in_prose else b"")))
    return (start, end) if start < end else None


def _is_identifier(name: str, data: bytes, value: re.Match[bytes]) -> bool:
    """Whether the value is a variable or a type. A password may read like one, so it needs code after it."""
    if not _IDENTIFIER.fullmatch(value[0]):
        return False
    in_code = data.startswith((b",", b";"), value.end()) or value[0].endswith(b")")
    return in_code or (kind_for(name) != "password" and _ANY_HINT.search(value[0]) is not None)


def _word_is_secret(form: str, name: str, data: bytes, value: re.Match[bytes]) -> bool:
    """Whether a plain word here is the secret itself, not a variable or the rest of a sentence."""
    if form in ("prose", "adjacent") or (is_sensitive(value[0].decode()) and not name.isupper()):
        return False
    if form != "assignment":
        return True
    before = data[max(value.start() - 2, 0) : value.start()]
    after = data[value.end() : value.end() + 1]
    if before.endswith(b"="):
        return name.isupper() or not (after == b"," or value[0].endswith(b")"))
    return before != b"= " and after in b"\r\n\"'" and kind_for(name) == "password"


def _whole_value(data: bytes, start: int) -> Span:
    if opening := _OPENING.match(data, start):
        return opening.end(), _closing_quote(data, opening)
    if data[start : start + 1] in (b"{", b"["):
        return start, _closing_bracket(data, start)
    return start, _end_of(_SCALAR, data, start)


def _end_of(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


def _closing_quote(data: bytes, opening: re.Match[bytes]) -> int:
    """Where a string's content ends: at a quote escaped as often as its first, or where the text stops."""
    depth = len(opening[1])
    for mark in _QUOTES.finditer(data, opening.end()):
        if mark[2] == opening[2] and len(mark[1]) % (2 * depth + 2) == depth:
            return mark.end() - depth - 1
    return len(data)


def _closing_bracket(data: bytes, position: int) -> int:
    depth = 0
    while mark := _QUOTES.search(data, position):
        position = mark.end()
        if mark[2]:
            position = _closing_quote(data, mark) + len(mark[0])
            continue
        depth += 1 if mark[0] in b"[{" else -1
        if depth == 0:
            return position
    return len(data)
