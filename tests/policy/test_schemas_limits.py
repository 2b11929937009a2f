"""Schemas that could overflow the validator's stack or run for ever, each in a process of its own."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
import json, sys
from toolrein.policy.schemas import compile_schema
source, arguments = json.load(sys.stdin)
schema = compile_schema(json.dumps(source).encode())
problems = schema.problems(schema.repair(arguments)[0])
print("fault" if schema.fault else "refused" if problems else "passed")
"""


def chain(length, link, last):
    links = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): last}}


def nested(depth, value):
    for _ in range(depth):
        value = {"a": value}
    return value


def holding(schema):
    return {"type": "object", "properties": {"a": schema}}


SELF = holding({"$ref": "#"})
CASES = {
    "circle": ({"allOf": [{"$ref": "#"}]}, {}, "fault"),
    "long chain": (chain(5000, holding, {}), {}, "fault"),
    "doubling in place": (chain(20, lambda ref: {"anyOf": [ref, ref]}, False), {}, "fault"),
    "doubling with depth": (
        chain(40, lambda ref: {"allOf": [holding(ref)] * 2}, {}),
        nested(40, {}),
        "refused",
    ),
    "recursive union": ({"anyOf": [SELF, SELF]}, nested(100, 1), "refused"),
    "shallow use of a recursive union": ({"anyOf": [SELF, SELF]}, nested(8, {}), "passed"),
    "errors at the edge of the bound": ({"anyOf": [SELF, SELF]}, nested(13, 1), "refused"),
    "deepest valid": (chain(10, lambda ref: {"anyOf": [ref, False]}, SELF), nested(198, {}), "passed"),
    "deepest invalid": (chain(10, lambda ref: {"anyOf": [ref, False]}, SELF), nested(198, 1), "refused"),
    "huge pattern": (holding({"pattern": "((a{999}){999}){999}"}), {"a": "a"}, "passed"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_costly_schema_neither_crashes_nor_hangs(name):
    *given, outcome = CASES[name]
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(
        command, input=json.dumps(given), capture_output=True, text=True, timeout=30, check=False
    )
    assert (done.returncode, done.stdout.strip()) == (0, outcome), done.stderr
