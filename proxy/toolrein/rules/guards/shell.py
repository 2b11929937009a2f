"""Lists the commands in a shell script, accepting only syntax whose meaning is plain.

tree-sitter's grammar is more forgiving than bash, so its tree is not taken on trust: each leaf, and
the space between nodes, must also look the way bash needs it to for the same reading.
"""

import re
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_MAX_DEPTH = 200
_UNCLEAR = "holds syntax that cannot be checked; use plain commands and put odd text in single quotes"
_ASSIGNS = "sets a variable; run the command without the assignment"

_BLOCKS = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("command_substitution", "process_substitution", "if_statement", "elif_clause", "else_clause"),
    *("for_statement", "while_statement", "do_group"),
}
_ONE_LINE = {"command", "redirected_statement", "file_redirect", "herestring_redirect"}
_ONE_WORD = {"command_name", "concatenation", "string"}
_TOKENS = {
    *(";", "&", "&&", "||", "|", "|&", "!", "(", ")", "{", "}", "$(", "`", "<(", ">(", '"'),
    *("<", ">", ">>", ">&", "&>", "&>>", "<<<"),
    *("if", "then", "elif", "else", "fi", "for", "in", "while", "until", "do", "done"),
}
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_LEAVES = {
    "word": r"""(?:[^ \t\n\\'"`$;&|<>()]|\\[^\n])+""",
    "number": r"-?[0-9]+|0x[0-9a-fA-F]+",
    "file_descriptor": r"[0-9]",
    "raw_string": r"'[^']*'",
    "ansi_c_string": r"\$'(?:[^'\\]|\\[^'])*'",  # dash would end the string at \'
    "string_content": r'(?:[^"`$\\]|\\.|\$(?=[ |)/]|\Z))*',
    "$": r"\$",
    "simple_expansion": rf"\s*\$(?:{_NAME}|[0-9?#@*$!])",
    "expansion": rf"\s*\$\{{#?{_NAME}(?:(?::?[-+]|[#%/])[\w ./*:,#%-]*)?\}}",
    # A name here would be evaluated, and its value can hold a substitution.
    "arithmetic_expansion": r"\s*\$\(\([0-9 +*/%-]+\)\)",
    "brace_expression": r"\{[0-9]+\.\.[0-9]+\}",
    "comment": r"#[^\n]*",
    # A loop variable. Names such as PATH, http_proxy and zsh's path steer programs.
    "variable_name": r"(?![a-z]*path\Z)[a-z][a-z0-9]*",
}
_ADVICE = {
    "variable_assignment": _ASSIGNS,
    "variable_assignments": _ASSIGNS,
    "declaration_command": _ASSIGNS,
    "variable_name": "loops over a variable that programs may read; use a name such as `item`",
    "function_definition": "defines a function; run the commands directly",
    "expansion": "holds a parameter expansion that cannot be checked; use a plain ${NAME}",
    "arithmetic_expansion": "holds arithmetic on more than plain numbers; write the result",
}
_SAFE_REDIRECT = re.compile(
    r"(?:[0-9]?>>?|&>>?) *(?:/dev/null)|[0-9]?>& *[12]|[0-9]?< *(?:/dev/null|(?!/dev/)[\w./-]+)"
    r"""|[0-9]?< *(['"])(?!/dev/)[\w ./-]+\1"""
)
_HEREDOC = re.compile(r"""<<(-?) *(['"]?)(\w+)\2\n(.*\n|)(\t*)\3""", re.DOTALL)


class ScriptRefused(Exception):
    """The script is outside the accepted syntax; the message is a clause for the model."""


def commands_in(script: str) -> list[list[str | None]]:
    """Return the words of every command, with None for a word that is known only when it runs."""
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", script):
        raise ScriptRefused("holds a carriage return or another control character; remove it")
    source = script.encode()
    root = Parser(_BASH).parse(source).root_node
    if root.has_error:
        raise ScriptRefused("cannot be parsed as a shell command; check its quotes and brackets")
    _require(not (source[: root.start_byte] + source[root.end_byte :]).strip())
    reader = _ScriptReader(source)
    reader.visit(root, ())
    return reader.commands


def _require(condition: object, problem: str = _UNCLEAR) -> None:
    if not condition:
        raise ScriptRefused(problem)


class _ScriptReader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.commands: list[list[str | None]] = []

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def visit(self, node: Node, within: tuple[str, ...]) -> None:
        _require(len(within) < _MAX_DEPTH, "is nested or chained too deeply; split it up")
        kind = node.type
        if kind in _LEAVES:
            self.check_leaf(node)
        elif not node.is_named:
            _require(kind in _TOKENS and self.text(node).strip() == kind)
        elif kind == "heredoc_redirect":
            self.check_heredoc(node, within)
        else:
            _require(kind in _BLOCKS or kind in _ONE_LINE or kind in _ONE_WORD, _ADVICE.get(kind, _UNCLEAR))
            for child in node.children:
                self.visit(child, (*within, kind))
            self.check_gaps(node)
            self.check_branch(node)

    def check_leaf(self, node: Node) -> None:
        kind, text = node.type, self.text(node)
        before = self.source[: node.start_byte][-1:]
        after = self.source[node.end_byte : node.end_byte + 2]
        _require(re.fullmatch(_LEAVES[kind], text, re.DOTALL), _ADVICE.get(kind, _UNCLEAR))
        if kind == "comment":
            _require(before in b" \t\n;" and not self.source.endswith(b"\\\n", 0, node.start_byte))
        elif kind == "simple_expansion":
            _require(not after.startswith((b"[", b"\\\n")))  # zsh evaluates $a[...]
        elif kind == "$" or (kind == "string_content" and text.endswith("$")):
            _require(after[:1] in b'" \t\n|)/' or text.endswith("\\$"))

    def check_branch(self, node: Node) -> None:
        text = self.text(node).strip()
        if node.type == "command":
            name = node.child_by_field_name("name")
            program = self.text(name) if name else ""
            _require(
                re.fullmatch(r"[\w./+:@-]+", program),
                "builds a command's name from quotes, patterns or expansions; write the name plainly",
            )
            arguments = node.children_by_field_name("argument")
            self.commands.append([program, *(_literal(self.text(word)) for word in arguments)])
        elif node.type == "file_redirect":
            _require(
                _SAFE_REDIRECT.fullmatch(text),
                "holds a redirection that is not allowed; "
                "use only `>/dev/null`, `2>&1` or `< file`, after the last argument",
            )
        elif node.type == "command_substitution":
            # Bash finds the closing backtick before it reads quotes, comments or escapes.
            _require(
                re.fullmatch(r"\$\((?!\().*|`[^`\\'\"#\n]*`", text, re.DOTALL),
                "holds a substitution that cannot be checked; write it as $(command)",
            )
        elif node.type == "redirected_statement":
            _require(node.child_by_field_name("body"))

    def check_gaps(self, node: Node) -> None:
        """The grammar skips text that bash does not, such as an escaped space or a line's end."""
        for left, right in pairwise(node.children):
            raw = self.source[left.end_byte : right.start_byte]
            gap = raw.replace(b"\\\n", b"")
            _require(not gap.strip())
            if node.type == "string":
                continue
            _require(gap or not raw or not left.is_named, "continues a line inside a word; join the lines")
            if node.type in _ONE_WORD:
                _require(not raw)
            elif node.type in _ONE_LINE:
                _require(b"\n" not in gap)
                if not gap and left.is_named and right.is_named:
                    # `{NAME}>file` assigns to NAME.
                    _require(right.type.endswith("_redirect") and self.text(right)[0] in "<>&")
                    _require(not self.text(left).endswith("}"), _ASSIGNS)
            elif left.is_named and right.is_named and node.type != "for_statement":
                _require(b"\n" in gap or right.type == "comment")

    def check_heredoc(self, node: Node, within: tuple[str, ...]) -> None:
        problem = "holds a here-document that cannot be checked; end its first line with <<'EOF'"
        match = _HEREDOC.fullmatch(self.text(node))
        if not match or self.source[node.end_byte : node.end_byte + 1] not in b"\n":
            raise ScriptRefused(problem)
        dash, quote, marker, body, indent = match.groups()
        _require(dash or not indent, problem)
        _require(not any(line.lstrip().startswith(marker) for line in body.split("\n")), problem)
        _require(quote or not re.search(r"[`\\]|\$(?![A-Za-z_]\w*(?![\w\[]))", body), problem)
        if any(kind.endswith("_substitution") for kind in within):
            # Bash 3 ends the substitution at a stray bracket, even inside the document.
            _require(")" not in re.sub(r"""(?<!\\)\([^()'"`\\#\n]*\)""", "", body), problem)


def _literal(word: str) -> str | None:
    match = re.fullmatch(r"""(['"]?)([\w./+:@=,%-]+)\1""", word)
    return match[2] if match else None
