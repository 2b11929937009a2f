"""Small programs given on a command line. Each reader returns the files that one reads, or None if it may do more."""

import ast
import re
import warnings
from collections.abc import Callable

from toolrein.policy.effects.catalogue import table
from toolrein.policy.effects.report import UNKNOWN, Unclear
from toolrein.rules.guards import Guard

_MAX_CODE = 4000
_SED_SET = r"\[\^?+\]?+(?:\[:\w+:\]|[^\]\[\n]|\[(?![:.=]))*+\]"  # a delimiter inside one ends nothing
_SED_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|\$|[+~][0-9]+|/(?:{_SED_SET}|[^/\[\\\n]|\\.)*+/[IM]*)"
_SED_COMMAND = re.compile(
    rf"[\s;]*+(?:{_SED_ADDRESS}(?: *, *{_SED_ADDRESS})?)?[ !]*+(?:"
    rf"(?:s|y(?!.*\[))(?P<d>[^\w\s\\\[\]])(?:{_SED_SET}|(?!(?P=d))[^\[\\\n]|\\.)*+(?P=d)"
    r"(?:(?!(?P=d))[^\\]|\\.)*+(?P=d)"
    r"[gpiImM0-9]*+(?=[\s;}]|\Z)(?! *[^\s;}])"
    r"|[aic](?:[^\\\n]|\\.)*+|#[^\n]*|[:btT] *\w*|[qQl] *[0-9]*|[{}pPdDnNgGhHxz=])[\s;]*+",
    re.DOTALL,
)
_PATCHED = re.compile(
    r"^[^\S\n]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)", re.MULTILINE | re.IGNORECASE
)
_DIFFED = re.compile(r"^(?:(?:---|\+\+\+) (?:[ab]/)?|(?:rename|copy) (?:from|to) )([^\t\n]+)", re.MULTILINE)
_AWK_ACTS = re.compile(r"\b(?:system|getline|ENVIRON|ARGV|ARGC|SYMTAB)\b|@|\\\n")
_AWK_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')


def patched(patch: str) -> list[str]:
    """The files that a patch changes."""
    paths = _PATCHED.findall(patch)
    if not paths or re.search(r"^(?:\+\+\+|diff --git) ", patch, re.MULTILINE):  # it may be read either way
        paths += _DIFFED.findall(patch)
    if not paths:
        raise Unclear("a patch that names no file")
    return [UNKNOWN if path.startswith('"') else path for path in paths]


def _sed(script: str) -> list[str] | None:
    if len(script) > _MAX_CODE:
        return None
    at = 0
    while at < len(script):
        if not (command := _SED_COMMAND.match(script, at)):
            return None
        at = command.end()
    return []


def perl(code: str) -> list[str] | None:
    """Accepts one substitution that holds no code, and no variable but its groups."""
    plain = re.fullmatch(r"s([/|#!,])(?:(?:(?!\1)[^\\]|\\[^c])*+\1){2}[gimsx]*;?", code)
    computes = re.search(r"@|\$(?![0-9]++(?![\[{]|->)|[/)](?![\[{]|->))|\([?*]+\{|\\[NpP]", code)
    return [] if plain and not computes else None


def _awk(program: str) -> list[str] | None:
    if len(program) > _MAX_CODE:
        return None
    # A quote inside a /pattern/ would put the strings out of step, so then none is taken out.
    has_odd_quote = re.search(r'(?:^|[~(,{};&|!=\n])\s*/[^/\n]{0,200}"|#', program)
    code = program if has_odd_quote else _AWK_STRING.sub('""', program)
    statements = re.findall(
        r"\bprintf?\b(?:,\s*\n|[^\n;}])*" if not has_odd_quote else r"(?s)\bprintf?\b.*", code
    )
    redirects = any(re.search(r">|(?<!\|)\|(?!\|)", each) for each in statements)
    return None if redirects or _AWK_ACTS.search(code) else []


def _jq(program: str) -> list[str] | None:
    return (
        None
        if re.search(r"(?<![\w.\"])(?:env|strenv|import|include|load\w*)\b(?!\s*:)|\$ENV", program)
        else []
    )


def _python(code: str) -> list[str] | None:
    """Accepts code that uses only names which compute and print, such as a check of a version or a JSON file."""
    if len(code) > _MAX_CODE:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    known = table("python")
    files, openers = [], set()
    for node in nodes:
        match node:
            case ast.Call(ast.Name("open") as opener, [ast.Constant(str(path))], []):
                files.append(path)
                openers.add(opener)
            case ast.Name(name) if node not in openers and (name in known["built_ins"] or name[:2] == "__"):
                return None
            case ast.Attribute(attr=name) if name not in known["attributes"]:
                return None
            case ast.ImportFrom(names=names) if any(each.name not in known["attributes"] for each in names):
                return None
    return files


def _sql(statement: str) -> list[str] | None:
    if re.fullmatch(r"\.(tables|schema|indexes|databases)( \w+)?", statement):
        return []
    ((check, setting),) = Guard.model_validate({"sql": "read_only"}).settings
    extra: list[object] = [{}] if check.needs_arguments else []
    return None if len(statement) > _MAX_CODE or check.run(statement, setting, *extra) else []


READERS: dict[str, Callable[[str], list[str] | None]] = {
    "sed": _sed,
    "awk": _awk,
    "jq": _jq,
    "python": _python,
    "sql": _sql,
}
