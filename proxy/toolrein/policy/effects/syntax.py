"""Parses the part of the shell language that bash and zsh read alike. Anything else is `Unclear`.

The `commands` guard uses tree-sitter, and has to refuse whatever that grammar reads differently from bash: most
here-documents, redirections and continued lines. Those are everyday syntax, so this follows the shell's own rules.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from toolrein.policy.effects.report import Unclear

MAX_DEPTH = 24
MAX_TOKENS = 8000


class Text(NamedTuple):
    text: str
    quoted: bool


class Variable(NamedTuple):
    name: str
    quoted: bool
    operator: str = ""  # as in ${name:-word}; `length` for ${#name}
    operand: "Word" = ""


class Substitution(NamedTuple):
    body: "Script"
    quoted: bool
    is_file: bool = False  # <(…) or >(…)


class Arithmetic(NamedTuple):
    text: str


Part = Text | Variable | Substitution | Arithmetic
Word = str | list[Part]  # a string needs no expansion


@dataclass(slots=True)
class Redirect:
    operator: str
    target: Word  # for a here-document, its text


class Command(NamedTuple):
    """`kind` is `simple`, `subshell`, `group`, `branches`, `while`, `for` or `test`."""

    kind: str
    words: list[Word]
    bodies: list["Script"]
    redirects: list[Redirect]


Pipeline = list[Command]
Script = list[tuple[Pipeline, str]]  # each with the operator after it: `&&`, `||`, `&` or `;`

_PLAIN = r"[^\s\\'\"`$;&|<>(){#][^\s\\'\"`$;&|<>(){]*+"
_PLAIN_WORDS = re.compile(rf"(?:{_PLAIN}(?:[ \t]+|(?=[\n;&|)])|\Z))++")
_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*+(?:#[^\n]*)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|function|select|coproc|time(?! +-)|[{}!]|\[\[)"
    r"(?=[ \t\n;&|()<>]|\Z)"
)
_CLOSERS = {"then", "elif", "else", "fi", "do", "done", "esac", "}"}
_OPERATOR = re.compile(r"&&|\|\||\|&?|;;|[;&\n]")
_REDIRECT = re.compile(r"[0-9]*(<<<|<<-?|<>|<&|>&|>>|>\||[<>](?!\())|(&>>?)")
_BARE = re.compile(r"[^ \t\n\\'\"`$;&|<>()]+")
_QUOTED_WORD = re.compile(r"""(?:'[^']*+'|"[^"\\`$]*+")(?=[ \t\n;&|)]|\Z)""")
_IN_QUOTES = re.compile(r'[^"\\`$]+')
_NAME = re.compile(r"[A-Za-z_]\w*|[0-9?#@*$!-]", re.ASCII)
_BRACED = re.compile(
    r"\{(#?)([A-Za-z_]\w*|[0-9]+|[?#@*$!])(\[(?:[0-9]+|[@*])\])?"
    r"(?:(:?[-+?]|##?|%%?|//?|\^\^?|,,?|:(?=[0-9:]+\}))([^{}'\"`\\()\n]*))?\}",
    re.ASCII,
)
_ARITHMETIC = re.compile(r"\(\(((?:[\w\s$+*/%<>=!&|^?:,;-]|\([\w\s$+*/%-]*\))*+)\)\)")
_ANSI = re.compile(r"'((?:[^'\\]|\\[ntr\\\"])*+)'")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()<>|\n]")
_FOR = re.compile(r"([A-Za-z_]\w*)[ \t]+in(?=[ \t\n;])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_SYNTAX = "a script with unusual or broken syntax"


def parse(source: str, depth: int = 0) -> Script:
    if _CONTROL.search(source):
        raise Unclear("a script with a carriage return or another control character")
    parser = _Parser(source, depth)
    script = parser.script()
    if parser.at < len(source) or parser.documents:
        raise Unclear(_SYNTAX)
    return script


class _Parser:
    def __init__(self, source: str, depth: int) -> None:
        self.source = source
        self.at = 0
        self.depth = depth
        self.tokens = 0
        self.documents: list[tuple[Redirect, str, bool]] = []  # that start on the next line

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.at):
            self.at = found.end()
        return found

    def peek(self) -> str:
        """The next character that is not a blank or a comment."""
        char = self.source[self.at : self.at + 1]
        if char in " \t\\#":
            self.take(_BLANKS)
            return self.source[self.at : self.at + 1]
        return char

    def skip_lines(self) -> str:
        while (char := self.peek()) == "\n":
            self.at += 1
            self.read_documents()
        return char

    def expect(self, text: str) -> None:
        self.skip_lines()
        if not self.source.startswith(text, self.at):
            raise Unclear(_SYNTAX)
        self.at += len(text)

    def count(self) -> None:
        self.tokens += 1
        if self.tokens > MAX_TOKENS:
            raise Unclear("a script with so many steps")

    def script(self) -> Script:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Unclear("a script that is nested so deeply")
        script: Script = []
        pipeline: Pipeline = []
        while (char := self.skip_lines()) not in ")" and not (char == ";" and self.at_case_end()):
            keyword = _KEYWORD.match(self.source, self.at)
            if keyword and keyword[0] in _CLOSERS:
                break
            if keyword and keyword[0] in ("!", "time"):
                self.at = keyword.end()
                if keyword[0] == "!":  # its status is not that of its command, as with a pipeline
                    pipeline.append(Command("simple", [":"], [], []))
                continue
            pipeline.append(
                self.compound(keyword[0] if keyword else "(") if keyword or char == "(" else self.simple()
            )
            self.peek()
            found = _OPERATOR.match(self.source, self.at)
            operator = found[0] if found else ""
            if operator not in ("\n", ";;"):
                self.at += len(operator)
            if operator not in ("|", "|&"):
                script.append((pipeline, operator if operator in ("&&", "||", "&") else ";"))
                pipeline = []
            if not operator:
                break
        if pipeline or (script and script[-1][1] in ("&&", "||")):
            raise Unclear(_SYNTAX)
        self.depth -= 1
        return script

    def at_case_end(self) -> bool:
        return self.source.startswith(";;", self.at)

    def simple(self) -> Command:
        words: list[Word] = []
        redirects: list[Redirect] = []
        source = self.source
        while (char := self.peek()) not in "\n;|)":
            self.count()
            if plain := _PLAIN_WORDS.match(source, self.at):
                words += plain[0].split()
                self.tokens += len(plain[0]) // 16
                self.at = plain.end()
            elif found := self.take(_REDIRECT):
                redirects.append(self.redirect(found[1] or found[2]))
            elif char == "&":
                break
            else:
                words.append(self.word())
        if not words and not redirects:
            raise Unclear(_SYNTAX)
        return Command("simple", words, [], redirects)

    def compound(self, keyword: str) -> Command:
        self.count()
        words: list[Word] = []
        if sums := self.take(_ARITHMETIC):
            return Command("test", [[Arithmetic(sums[1])]], [], [])
        if self.source.startswith("((", self.at):
            raise Unclear(_SYNTAX)
        self.at += len(keyword)
        if keyword in "({":
            kind, bodies = "subshell" if keyword == "(" else "group", [self.script()]
            self.expect(")" if keyword == "(" else "}")
        elif keyword == "if":
            kind, bodies = "branches", [self.script()]
            while (found := self.take(_KEYWORD)) and found[0] in ("then", "elif", "else"):
                bodies.append(self.script())
            if not found or found[0] != "fi":
                raise Unclear(_SYNTAX)
        elif keyword in ("while", "until"):
            kind, bodies = "while", [self.script(), self.loop_body()]
        elif keyword == "for":
            self.peek()
            if not (found := self.take(_FOR)):
                raise Unclear("a loop that is not over a list of words")
            kind, words = "for", [found[1]]
            while self.peek() not in ";\n":
                words.append(self.word())
            self.at += self.peek() == ";"
            bodies = [self.loop_body()]
        elif keyword == "case":
            kind, bodies = "branches", self.cases(words)
        elif keyword == "[[":
            kind, bodies = "test", []
            while self.peek() and not self.source.startswith("]]", self.at):
                if not self.take(_TEST_OPERATOR):
                    words.append(self.word())
            self.expect("]]")
        else:
            raise Unclear("a script that defines a function or a coprocess")
        redirects = []
        while self.peek() and (found := self.take(_REDIRECT)):
            redirects.append(self.redirect(found[1] or found[2]))
        return Command(kind, words, bodies, redirects)

    def loop_body(self) -> Script:
        self.expect("do")
        body = self.script()
        self.expect("done")
        return body

    def cases(self, words: list[Word]) -> list[Script]:
        self.peek()
        words.append(self.word())
        self.expect("in")
        bodies = []
        while self.skip_lines() and not self.source.startswith("esac", self.at):
            while self.peek() != ")":
                self.at += self.peek() in "(|"
                self.peek()
                words.append(self.word())
            self.at += 1
            bodies.append(self.script())
            self.at += 2 * self.at_case_end()
        self.expect("esac")
        return bodies

    def redirect(self, operator: str) -> Redirect:
        self.peek()
        start = self.at
        redirect = Redirect(operator, self.word())
        if operator in ("<<", "<<-"):
            written = self.source[start : self.at]
            if not (marker := re.fullmatch(r"""\\?([\w.-]+)|'([\w. -]+)'|"([\w. -]+)\"""", written)):
                raise Unclear(_SYNTAX)
            name = marker[1] or marker[2] or marker[3]
            self.documents.append((redirect, name, name != written))
        return redirect

    def read_documents(self) -> None:
        documents, self.documents = self.documents, []
        for redirect, marker, quoted in documents:
            indent = "\t*" if redirect.operator == "<<-" else ""
            end = re.compile(rf"^{indent}{re.escape(marker)}$", re.MULTILINE).search(self.source, self.at)
            if not end:
                raise Unclear("a here-document that never ends")
            text = self.source[self.at : end.start()]
            # Inside $(…), bash also ends the document at a line such as `EOF)`.
            if re.search(rf"^{indent}{re.escape(marker)}.*\)", text, re.MULTILINE):
                raise Unclear(_SYNTAX)
            self.at = min(end.end() + 1, len(self.source))
            if quoted:
                redirect.target = text
            elif text.endswith("\\\n") or marker in map(str.strip, text.replace("\\\n", "").split("\n")):
                raise Unclear(_SYNTAX)  # joining its lines moves its end
            else:
                inner = _Parser(text, self.depth)
                inner.tokens = self.tokens
                redirect.target = inner.quoted(closer="")
                self.tokens = inner.tokens

    def word(self) -> Word:
        parts: list[Part] = []
        source = self.source
        if found := self.take(_QUOTED_WORD):
            return found[0][1:-1]
        while True:
            self.count()
            if found := self.take(_BARE):
                parts.append(Text(found[0], False))
            char = source[self.at : self.at + 1]
            if char == "'":
                if (end := source.find("'", self.at + 1)) < 0:
                    raise Unclear(_SYNTAX)
                parts.append(Text(source[self.at + 1 : end], True))
                self.at = end + 1
            elif char == '"':
                self.at += 1
                parts += self.quoted('"')
            elif char == "\\":
                if (escaped := source[self.at + 1 : self.at + 2]) != "\n":
                    parts.append(Text(escaped, True))
                self.at = min(self.at + 2, len(source))
            elif char in ("$", "`"):
                parts.append(self.expansion(quoted=False))
            elif source.startswith(("<(", ">("), self.at):
                self.at += 2
                parts.append(Substitution(self.nested(), True, is_file=True))
            elif char == "(" or not parts:
                raise Unclear("a script with a function, an array or unusual syntax")
            else:
                break
        texts = [part.text for part in parts if type(part) is Text and (part.quoted or "{" not in part.text)]
        return "".join(texts) if len(texts) == len(parts) else parts

    def quoted(self, closer: str) -> list[Part]:
        parts: list[Part] = [Text("", True)]
        while True:
            self.count()
            if found := self.take(_IN_QUOTES):
                parts.append(Text(found[0], True))
            char = self.source[self.at : self.at + 1]
            if char == closer:
                self.at += len(char)
                return parts
            if not char:
                raise Unclear(_SYNTAX)
            if char in "$`":
                parts.append(self.expansion(quoted=True))
                continue
            after = self.source[self.at + 1 : self.at + 2]
            escapes = char == "\\" and after in ("$", "`", "\\", "\n", closer or "$")
            parts.append(Text(after.strip("\n") if escapes else char, True))
            self.at += 1 + escapes

    def nested(self) -> Script:
        outer, self.documents = self.documents, []
        body = self.script()
        self.expect(")")
        if self.documents:
            raise Unclear(_SYNTAX)
        self.documents = outer
        return body

    def expansion(self, quoted: bool) -> Part:
        source = self.source
        self.at += 1
        if source[self.at - 1] == "`":
            end = source.find("`", self.at)
            if end < 0 or "\\" in (text := source[self.at : end]):
                raise Unclear(_SYNTAX)
            self.at = end + 1
            return Substitution(parse(text, self.depth), quoted)
        if found := self.take(_NAME):
            if source.startswith(("[", "\\\n"), self.at):  # zsh evaluates $name[…]
                raise Unclear(_SYNTAX)
            return Variable(found[0], quoted)
        if found := self.take(_BRACED):
            operand = _Parser(found[5], self.depth).quoted("") if found[5] else ""
            return Variable(found[2], quoted, "length" if found[1] else found[4] or "", operand)
        if found := self.take(_ARITHMETIC):
            return Arithmetic(found[1])
        char = source[self.at : self.at + 1]
        if char == "(" and not source.startswith("((", self.at):
            self.at += 1
            return Substitution(self.nested(), quoted)
        if not quoted and (found := self.take(_ANSI)):
            escapes = {"n": "\n", "t": "\t", "r": "\r"}
            return Text(re.sub(r"\\(.)", lambda each: escapes.get(each[1], each[1]), found[1]), True)
        if char and (char in ("({[" if quoted else "({['\"=~^+") or source.startswith("\\\n", self.at)):
            raise Unclear("an expansion that is not a plain variable or command")
        return Text("$", True)
