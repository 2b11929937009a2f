"""YAML text to plain values, with the line of every key.

Scalars stay text and the schema gives them their types, so `no` can be a word, `404` a name, and
0.1 exact. Where any type may stand, `typed` gives YAML's own.
"""

import math
import re
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from toolrein.rules.diagnostics import Diagnostic, Finding, KeyPath, Place, RulesError

# Anchors can multiply a small file, or make it hold itself.
_MOST_VALUES = 200_000
_DEEPEST = 50
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAG_ADVICE = "a value that starts with ! needs quotes"
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}")  # Python reads no more digits
_OCTAL_OR_HEX = re.compile(r"0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class RuleFile(NamedTuple):
    name: str
    text: str


class Unquoted(str):
    """A scalar written without quotes, which may stand for a number or a boolean."""

    __slots__ = ()


def typed(value: Any) -> Any:
    """`value` with its unquoted scalars as YAML 1.2 reads them. Infinity and NaN stay text: JSON has none."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if _INTEGER.fullmatch(value):
        return int(value)
    if _OCTAL_OR_HEX.fullmatch(value):
        return int(value, 0)
    if _FLOAT.fullmatch(value) and math.isfinite(number := float(value)):
        return number
    return _BOOLEANS.get(value, str(value))


@dataclass
class Document:
    data: dict[str, Any] = field(default_factory=dict)
    places: dict[KeyPath, Place] = field(default_factory=dict)
    errors: list[Diagnostic] = field(default_factory=list)

    def locate(self, finding: Finding) -> Diagnostic:
        """Give a finding the file and line of its key, else of the nearest key that encloses it."""
        path: KeyPath = ()
        for part in finding.path:
            if (*path, part) in self.places:
                path = (*path, part)
            elif part != 0:  # a list of one may be written without its brackets
                break
        return finding.at(self.places.get(path, Place("rules")))


def parse(file: RuleFile, expected: str = "sections such as `tools:`") -> list[Document]:
    """The YAML documents of a file, without the empty ones."""
    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # YAML lets an anchor's name be used again
            roots = list(yaml.compose_all(file.text))
        return [_YamlReader(file.name).document(root, expected) for root in roots if not _is_null(root)]
    except RulesError as error:
        return [Document(errors=list(error.diagnostics))]
    except MarkedYAMLError as error:
        fault = _syntax_error(file, error)
    except ReaderError as error:
        line = file.text.count("\n", 0, error.position) + 1
        fault = Diagnostic(file.name, line, "holds a control character; save it as plain UTF-8 text")
    except RecursionError:
        fault = Diagnostic(file.name, None, "is nested too deeply")
    except (AssertionError, ValueError, OverflowError):  # an odd %YAML line, or an escape beyond Unicode
        fault = Diagnostic(file.name, None, "is not valid YAML 1.2")
    return [Document(errors=[fault])]


def _syntax_error(file: RuleFile, error: MarkedYAMLError) -> Diagnostic:
    """Describe a syntax error in our own words: the library's quote the line, which may hold a secret."""
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else None
    problem = error.problem or ""
    if "alias" in f"{problem} {error.context}":
        message = 'no such anchor; a glob that starts with * needs quotes, as in "*delete*"'
    elif "'\\t'" in problem:
        message = "YAML does not allow a tab here; use spaces"
    elif "escape" in problem:
        message = "a backslash needs single quotes around it, as in 'EMP-\\d+'"
    elif "tag handle" in problem:
        message = _TAG_ADVICE
    elif line and (odd := _odd_space(file.text, line)):
        line, message = odd, "holds a no-break or wide space, which YAML takes for a letter; use a plain one"
    else:
        message = f"not valid YAML: {problem}"
        if error.context and error.context_mark:
            message += f" ({error.context} from line {error.context_mark.line + 1})"
    return Diagnostic(file.name, line, message)


def _odd_space(text: str, line: int) -> int | None:
    """The line of a no-break or wide space, as left by pasting, on the line of the error or the one before."""
    nearby = list(enumerate(text.split("\n"), 1))[max(line - 2, 0) : line]
    return next((number for number, each in nearby if re.search("(^ *|:)[\u00a0\u3000]", each)), None)


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.tag == _STANDARD_TAG + "null"


class _YamlReader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._document = Document()
        self._visits = 0

    def document(self, root: Node, expected: str) -> Document:
        self._document.places[()] = self._place(root)
        if isinstance(root, MappingNode):
            self._document.data = self._value(root, ())
        else:
            self._fault(root, (), f"expected {expected} at the top of the file")
        return self._document

    def _value(self, node: Node, path: KeyPath) -> Any:
        self._visit(node, len(path))
        if not str(node.tag).startswith(_STANDARD_TAG):
            raise RulesError([Diagnostic(*self._place(node), _TAG_ADVICE)])
        if isinstance(node, MappingNode):
            pairs = self._pairs(node, path, len(path))
            self._document.places |= {(*path, name): self._place(key) for name, (key, _) in pairs.items()}
            return {name: self._value(value, (*path, name)) for name, (_, value) in pairs.items()}
        if isinstance(node, SequenceNode):
            self._document.places |= {(*path, n): self._place(item) for n, item in enumerate(node.value)}
            return [self._value(item, (*path, n)) for n, item in enumerate(node.value)]
        if _is_null(node):
            return None
        text = self._text(node, path)
        # Quotes, a block and `!!str` all give a scalar this tag.
        return text if node.tag == _STANDARD_TAG + "str" else Unquoted(text)

    def _pairs(self, node: MappingNode, path: KeyPath, depth: int) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys, with those that `<<` brings in; its own win, then the earlier anchor's."""
        self._visit(node, depth)
        own: dict[str, tuple[Node, Node]] = {}
        inherited: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if key.tag == _STANDARD_TAG + "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(source, MappingNode):
                        inherited |= self._pairs(source, path, depth + 1) | inherited
                    else:
                        self._fault(key, path, "`<<` takes the anchor of a mapping")
            elif not isinstance(key, ScalarNode):
                self._fault(key, path, "a name that starts with [ or { needs quotes")
            elif (name := self._text(key, path).strip()) in own:
                self._fault(key, (*path, name), f"already defined at {self._place(own[name][0])}")
            else:
                own[name] = (key, value)
        return inherited | own

    def _text(self, node: Node, path: KeyPath) -> str:
        """JSON writers escape an emoji as two surrogates, which YAML leaves apart."""
        try:
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            self._fault(node, path, "holds half of a \\u escape pair")
            return "\ufffd"

    def _visit(self, node: Node, depth: int) -> None:
        self._visits += 1
        if depth > _DEEPEST or self._visits > _MOST_VALUES:
            message = "is too large or too deep once its anchors are expanded"
            raise RulesError([Diagnostic(*self._place(node), message)])

    def _place(self, node: Node) -> Place:
        return Place(self._file, node.start_mark.line + 1)

    def _fault(self, node: Node, path: KeyPath, message: str) -> None:
        self._document.errors.append(Finding(path, message).at(self._place(node)))
