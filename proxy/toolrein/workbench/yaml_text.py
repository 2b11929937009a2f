"""Writes names and values that others chose as YAML, quoted so that each stays text."""

import re
from typing import Any

_PLAIN = re.compile(r"(?!(?:null|true|false|yes|no|on|off)\Z)[a-z_][\w-]*", re.ASCII | re.IGNORECASE)
_LONGEST_KEY = 1000  # YAML allows 1024 characters before a colon


def yaml_line(value: Any) -> str:
    """The value as one line of YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_line(key)}: {yaml_line(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(yaml_line, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return str(value)
    return '"' + "".join(map(_escaped, value)) + '"'


def yaml_key(name: str, indent: str) -> str:
    written = yaml_line(name)
    return f"{indent}{written}:" if len(written) < _LONGEST_KEY else f"{indent}? {written}\n{indent}:"


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
