"""Quotes and comments in SQL. Only those pass that every engine in question reads alike."""

import re

COMMENT = (
    "holds a hint, or a comment that databases read differently; "
    "remove it, or write it as `-- text` with a space after the dashes"
)
_AMBIGUOUS = (
    "holds quoting that databases read differently; "
    "use plain '...' strings, and write a quote inside one as ''"
)
_PLAIN = r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+\""""
_SINGLE_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
_DOUBLE_ESCAPED = r'"(?:[^"\\]|\\.|"")*+"'
_BACKTICKS = r"`[^`]*+`"

_QUOTING_STYLES = (
    f"{_PLAIN}|{_BACKTICKS}",  # SQLite, and MySQL with NO_BACKSLASH_ESCAPES
    f"{_SINGLE_ESCAPED}|{_DOUBLE_ESCAPED}|{_BACKTICKS}",  # MySQL
    rf'{_SINGLE_ESCAPED}|"(?:[^"]|"")*+"|{_BACKTICKS}',  # MySQL with ANSI_QUOTES
    rf"(?<=\b[eE]){_SINGLE_ESCAPED}|{_PLAIN}|{_BACKTICKS}",  # PostgreSQL
)
_HAZARDS = re.compile(
    r"""
    \$\w*+\$                                   # a dollar quote
    | \[ [^\[\]\x01]*+ \x01                    # a [name] that would end inside a string
    | \[ [^\[\]]*? \b(?:select|table)\b        # a subquery that would pass for a [name]
    | \# [^\n\x02]*+ (?:\x02 | \n\s*+\()       # a comment that would end inside a string or a call
    | (?<!:)[$@:]\w++\(                        # SQLite reads $name(...) as one parameter
    """,
    re.VERBOSE | re.IGNORECASE,
)

# Engines disagree on whether a lone CR ends a line, and Spark continues one after a backslash.
_REST_OF_LINE = r"[^\r\n\x85\u2028\u2029]*+(?<!\\)(?=\r?\n|\Z)"
_INSIDE = r"(?!/\*|\*/)."
_OPENING = r"/\*(?![a-zA-Z]?!|\s*\+)"  # MySQL and its kin run /*! */, and a hint can change settings
_BLOCK = rf"{_OPENING}(?:{_INSIDE})*+\*/"
_NESTED_BLOCK = rf"{_OPENING}(?:{_INSIDE}|{_BLOCK})*+\*/"
_LINE = rf"(?:--(?!\+)|\#|//){_REST_OF_LINE}"
# To MySQL, --text is two minus signs and code. Mere words can do nothing there, unless they start a clause.
_CLAUSE = r"(?:into|for|lock|from|join|straight_join|table|nextval)\b"
_WORDS = rf"(?:(?!{_CLAUSE})[^\W\d]\w*+|\d++\b|[ \t-])*+(?=\r?\n\s*+\w|\s*+\Z)"
_COMMON = rf"{_BLOCK}|--(?=[ \t\r\n]|\Z){_REST_OF_LINE}|--{_WORDS}"
_SCANNERS = [
    re.compile(
        rf"(?P<quoted>{each})|(?P<comment>{_COMMON})|--|/\*|\#(?!>)|['\"`;]", re.DOTALL | re.IGNORECASE
    )
    for each in _QUOTING_STYLES
]
# No statement starts with these signs, so an engine that does not take them for a comment runs nothing.
_LEADING = re.compile(rf"(?:\s|{_BLOCK}|(?:--|\#){_REST_OF_LINE})*+", re.DOTALL)
_GAP = re.compile(rf"(?:\s|{_BLOCK}|{_LINE})*+", re.DOTALL)
_NESTING_GAP = re.compile(rf"(?:\s|{_NESTED_BLOCK}|{_LINE})*+", re.DOTALL)
_NESTING_DIALECTS = ("postgres", "duckdb", "tsql")
_END = re.compile(rf"(?:[\s;]|{_COMMON})*+", re.DOTALL | re.IGNORECASE)


class Unreadable(Exception):
    """Engines could disagree on what a text means. The message completes "`field` ..."."""


def from_first_word(query: str) -> str:
    """The query without the comments before it. One that holds a semicolon is left for the full check."""
    leading = _LEADING.match(query)
    return query[leading.end() :] if leading and ";" not in leading[0] else query.lstrip()


def is_blank(query: str, start: int, end: int, dialect: str | None) -> bool:
    """Whether the text between two tokens holds only spaces and comments that the engine skips as well."""
    gap = (_NESTING_GAP if dialect in _NESTING_DIALECTS else _GAP).match(query, start)
    return gap is not None and gap.end() >= end


def without_comments(query: str) -> str:
    """The one statement that all common engines see in a text, with spaces for its comments."""
    layouts = {layout for scanner in _SCANNERS if (layout := _layout(query, scanner))}
    if not layouts:
        raise Unreadable("holds a quote that is never closed")
    end, spans = layouts.pop()
    if layouts or not _is_plain(query, spans):
        raise Unreadable(_AMBIGUOUS)
    code = list(query)
    for start, stop in spans:
        if query[start] in "-/":
            code[start:stop] = " " * (stop - start)
    return "".join(code[:end]).strip()


_Spans = tuple[tuple[int, int], ...]


def _layout(query: str, scanner: re.Pattern[str]) -> tuple[int, _Spans] | None:
    """Where the statement ends for one kind of engine, and where its quotes and comments are."""
    spans = []
    for match in scanner.finditer(query):
        if match["quoted"] or match["comment"]:
            spans.append(match.span())
        elif match[0] == ";":
            if not _END.fullmatch(query, match.end()):
                raise Unreadable("holds more than one statement; send one at a time")
            return match.start(), tuple(spans)
        elif match[0] in "'\"`":
            return None  # An unclosed quote: this engine would run nothing.
        else:
            raise Unreadable(COMMENT)
    return len(query), tuple(spans)


def _is_plain(query: str, spans: _Spans) -> bool:
    """Rule out the quotes that only some engines have: $$, [name], `name`, q'' and triple quotes."""
    code = list(query)
    for start, end in spans:
        quoted = query[start:end]
        if quoted[0] == "`" and re.search(r"""['";(#]|--|/\*""", quoted):
            return False
        if (quoted[0] == "'" and re.search(r"\b[nN]?[qQ]$", query[max(start - 3, 0) : start])) or re.match(
            r'"""', quoted
        ):
            return False
        # Keep a trace of what would end a [name] or a MySQL # comment inside this string or comment.
        filler = " " if quoted[0] in "-/" else "'"
        code[start:end] = [{"]": "\1", "\n": "\2"}.get(char, filler) for char in quoted]
    return not _HAZARDS.search("".join(code))
