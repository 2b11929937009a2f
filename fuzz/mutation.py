"""Changes that keep the syntax whole. Flipped bytes alone seldom get past the parser."""

import ast
import json
import re
from collections import defaultdict
from copy import deepcopy

ODD = [None, True, 0, -1, 1, 1.5, 10**30, 1e308, "", "x", "\ud83d", [], [None], [[]], [{}], {}, {"type": []}]
ODD_YAML = [
    *b"~ [] {} [[]] -1 0 1e999 .nan .inf true 2020-13-45 2020-01-01 0x 0o9 *a 1/0s 1e99/day 9e99h".split(),
    *(b"9" * 5000, b'"\\0"', b'"\\ud83d"', b'"\\U99999999"', b'"["', b'""', b'"http://["', b'"../.."'),
    *(b"!!binary a", b"!!set {a}", b"!!int x", b"!!bool x", b"&a [*a]", b"{[a]: b}", b"{1: 2}", "²".encode()),
]
_STEERING_KEYS = ["error", "type", "index", "id", "content"]
# Lookups in a key, for what `json.dumps` would not write.
_REPEATED, _ESCAPED = "<repeated>", "<escaped>"


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])


def words_in(paths):
    """The keys and values that the code looks for."""
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(text for text in texts if re.fullmatch(r"[\w$.:/-]{1,40}", text))


def _parsed(line):
    """The object on a line, with what stands before and after it."""
    start, end = line.find(b"{"), line.rfind(b"}") + 1
    try:
        return line[:start], json.loads(line[start:end]), line[end:]
    except (ValueError, RecursionError):
        return line, None, b""


class JsonMutator:
    def __init__(self, seeds, words):
        self._words = words
        self._events = sorted({line for seed in seeds for line in seed.split(b"\n")[1:] if b"{" in line})
        # Under each key, the values that seeds give it; and beside each key, the members that they put there.
        self._values, self._neighbours = defaultdict(dict), defaultdict(dict)
        for line in (*self._events, *(seed[1:].partition(b"\n")[0] for seed in seeds)):
            for holder, key in _slots(_parsed(line)[1]):
                for name, value in holder.items() if isinstance(holder, dict) else ():
                    self._neighbours[key][name] = None
                    if name == key:
                        self._values[key][json.dumps(value)] = value

    def __call__(self, data, random):
        if random.random() < 0.1:
            return random.randbytes(1) + data[1:]
        lines = data[1:].split(b"\n")
        places = [at for at, line in enumerate(lines) if at and b"{" in line]
        at = random.choice(places) if places and random.random() < 0.9 else 0
        if at and random.random() < 0.15:
            other = random.choice([lines[random.choice(places)], random.choice(self._events or [b""])])
            lines[at] = random.choice([b"", other, other + b"\n\n" + lines[at], lines[at] + b"\n\n" + other])
            if lines[at - 1].startswith(b"event:"):
                lines[at - 1] = b""
        else:
            lines[at] = self._changed(lines[at], random)
        return data[:1] + b"\n".join(lines)

    def _changed(self, line, random):
        """Up to three changes, because some faults need several in one event."""
        before, value, after = _parsed(line)
        if not value:
            return line
        for _ in range(random.choice([1, 1, 2, 3])):
            outermost = [(value, key) for key in value]
            if slots := outermost if random.random() < 0.2 else list(_slots(value)):
                self._change(*random.choice(slots), random)
        text = json.dumps(value, separators=(",", ":")).replace(_REPEATED, "").replace(_ESCAPED, "\\u")
        return before + text.encode() + after

    def _change(self, holder, key, random):
        is_object = isinstance(holder, dict)
        match random.randrange(12):
            case 0:
                del holder[key]
            case 1 | 2:
                holder[key] = deepcopy(random.choice(ODD))
            case 3:
                holder[key] = random.choice(self._words)
            case 4 if is_object:
                name = random.choice(random.choice([self._words, _STEERING_KEYS]))
                holder[name] = deepcopy(random.choice([*ODD, holder[key]]))
            case 5 | 6 | 7 if is_object:
                name = random.choice(list(self._neighbours.get(key) or self._words))
                holder[name] = self._value_for(name, random)
            case 8 if is_object:
                holder[key + _REPEATED] = random.choice([None, [], self._value_for(key, random)])
            case 9 if is_object and key[:1].isalpha():
                holder[f"{_ESCAPED}{ord(key[0]):04x}{key[1:]}"] = holder.pop(key)
            case _ if not is_object:
                holder.insert(random.randrange(len(holder) + 1), deepcopy(holder[key]))
            case _:
                new = self._value_for(key, random)
                both_lists = isinstance(new, list) and isinstance(holder[key], list)
                holder[key] = holder[key] + new if both_lists and random.random() < 0.5 else new

    def _value_for(self, key, random):
        known = self._values.get(key)
        return deepcopy(random.choice(list(known.values()) if known and random.random() < 0.9 else ODD))


class YamlMutator:
    def __init__(self, seeds, words):
        self._seeds = seeds
        self._words = [word.encode() for word in words]

    def __call__(self, data, random):
        """Replace one scalar or one innermost collection, or add a line of another input."""
        donor = random.choice(self._seeds)
        if random.random() < 0.15:
            return data + b"\n" + random.choice([donor, *donor.split(b"\n")])
        pattern = random.choice([rb'"[^"\n]*"|[\w./]+', rb"(?<=: )[^,}\n]+", rb"\{[^{}]*\}|\[[^][]*\]"])
        if not (found := list(re.finditer(pattern, data))):
            return data
        start, end = random.choice(found).span()
        choices = random.choice([ODD_YAML, ODD_YAML, self._words, re.findall(pattern, donor) or ODD_YAML])
        return data[:start] + random.choice(choices) + data[end:]
