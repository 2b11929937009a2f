"""Finds the links in a text: whatever a reader, or a chat or mail program, could follow or fetch."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

# Top-level domains that far more often end a file's name or a name in code, as in `main.py` and `user.id`.
_OTHER_ENDINGS = re.compile(
    "ac|am|cab|cc|data|date|id|in|java|map|md|mk|ml|mm|mo|mov|name|pl|pm|properties|ps|pub|py|rs|sh|so|tf|zip"
)

# Chinese, Japanese and Korean words follow a link with no space between.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W_{_UNSPACED}]"
_LABEL = rf"{_LETTER}(?:{_LETTER}|-)*+"
_START = re.compile(
    rf"""(?P<scheme>(?<![a-z0-9])(?:[a-z][a-z0-9+]{{0,30}}://|(?:https?|mailto|tel|sms|javascript):(?=[^\s*])
            |data:(?=\w+/\w))
        |(?<=[("'=<])//(?=\w)|(?<![^\s("'])\\\\(?=[\w.-]++\\))
    |(?<![\w:])(?P<ipv6>(?:[0-9a-f]{{0,4}}:){{2,7}}[0-9a-f]{{1,4}})(?!\w)
    |(?P<mailbox>(?<!{_LETTER})(?<![._+-])[._+-]*+{_LETTER}(?:{_LETTER}|[._+-])*+@)?
        (?P<host>(?:(?<!{_LETTER})(?<!-)-*+{_LABEL}|(?<![{_UNSPACED}])[{_UNSPACED}]++)(?:\.{_LABEL})++)""",
    re.IGNORECASE | re.VERBOSE,
)
_REST = re.compile(
    rf"""(?:(?!\]\()[^\s<>"`|\u3000-\u303f，；：！？（）“”{_UNSPACED}]|(?<=[/=?\#&.@])[{_UNSPACED}]+)*+"""
)
_REST_OF_HOST = re.compile(r"\.?(?::\d|[/?#]\S)")
_CLOSING = ".,;:!?)]}'’*_~/"
_PARTS = re.compile(r"(?:https?://|mailto:|//)?(?:www\.)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_VERSION = re.compile(r"(?:version|release|build|section|版本号?|==)\W{0,3}\Z", re.IGNORECASE)

_REVERSED = re.compile("\u202e([^\u202c\n]*)")
_TAGS = {0xE0000 + code: code for code in range(0x20, 0x7F)}  # invisible twins of ASCII, which models read
_FILLERS = "\u115f\u1160\u3164\uffa0"  # letters by category, but blank
_MARKUP = re.compile(r"\\(?=[^\w\s\\])|[*`]|~~|</?(?:b|i|u|em|strong|span|wbr)/?>")
_SPELT_SIGN = re.compile(r" ?[\[({] ?(?:(\.|dot)|(@|at)|:) ?[\])}] ?", re.IGNORECASE)
_SPELT_DOT = re.compile(
    r"(?<=[a-z0-9])(?:。(?=[a-z0-9])|(?<!\bthe)(?<!\ba) (?:dot|\.) (?=(?:com|net|org|io|co|cn|ru)\b))",
    re.IGNORECASE,
)


def undisguised(text: str) -> str:
    """The text as its reader takes it: without escapes, markup, invisible characters or a spelt-out `[dot]`."""
    text = unquote(html.unescape(re.sub(r"&#0*(\d{1,7})\d*", r"&#\1", text)))  # `int` refuses long numbers
    if not text.isascii():
        text = _REVERSED.sub(lambda found: found[1][::-1], text).translate(_TAGS)
        text = unicodedata.normalize("NFKC", text)
        text = text.translate({ord(char): None for char in set(text) if _is_invisible(char)})
    text = _SPELT_SIGN.sub(lambda found: "." if found[1] else "@" if found[2] else ":", _MARKUP.sub("", text))
    return _SPELT_DOT.sub(".", text)


def _is_invisible(char: str) -> bool:
    return char in _FILLERS or unicodedata.category(char) in ("Cf", "Mn", "Me")


def links_in(text: str) -> Iterator[str]:
    """Each URL, host name, IP address and mail address, in a form that is equal for equal links."""
    position = 0
    while found := _START.search(text, position):
        position = found.end()
        if found["scheme"]:
            rest = _rest(text, position)
            position += len(rest)
            if rest.rstrip(_CLOSING):
                yield _normal(found[0] + rest)
        elif found["ipv6"]:
            if _is_address(found[0]) and len(re.findall(r"\w+", found[0])) > 2:  # not the slice `[1::2]`
                yield found[0].lower()
        elif host := _host(found):
            has_rest = host == found["host"].lstrip("-") and _REST_OF_HOST.match(text, position)
            rest = _rest(text, position) if has_rest else ""
            position += len(rest)
            yield _normal((found["mailbox"] or "").lstrip("._+-") + host + rest)


def host_of(link: str) -> str:
    return re.split(r"[/?#]", link, maxsplit=1)[0].rpartition("@")[2]


def _rest(text: str, position: int) -> str:
    found = _REST.match(text, position)
    return found[0] if found else ""


def _normal(link: str) -> str:
    """Without the punctuation after it, `https://` and `www.`. Only the path keeps its letter case."""
    return _PARTS.sub(lambda parts: parts[1].lower() + parts[2], link.rstrip(_CLOSING), count=1)


def _host(found: re.Match[str]) -> str | None:
    """The host that a dotted name begins with, unless it is a file, a number or a name in code."""
    text, name = found.string, found["host"].lstrip("-")
    if _is_address(name):
        return None if _VERSION.search(text[max(found.start() - 12, 0) : found.start()]) else name
    labels = name.split(".")
    # A sentence may follow with no space, as in `example.com.Then`.
    if len(labels) > 2 and labels[-1].istitle() and not _is_top_level(labels[-1]):
        labels.pop()
    if not labels[-1].lower().startswith("xn--"):
        labels[-1] = labels[-1].partition("-")[0]  # as in `example.com-based`
    ending, after = labels[-1].lower(), text[found.end() : found.end() + 2]
    if labels[0].lower() == "www" or (found["mailbox"] and ending.isalpha() and _is_top_level(ending)):
        return ".".join(labels)
    is_code = after[:1] == "(" or re.match(r"_\w", after)
    if not _is_top_level(ending) or (is_code and ending not in ("com", "net", "org")):
        return None
    has_path = re.match(r"[/?]\w", after)
    return None if _OTHER_ENDINGS.fullmatch(ending) and not has_path else ".".join(labels)


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def _is_top_level(label: str) -> bool:
    # Some countries, such as `za`, are listed only by their second level.
    return _suffixes().publicsuffix(f"co.{label}") is not None


@cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)
