"""How long one call with 1 MB of arguments takes to mend, judge and record."""

import json
import time
from collections.abc import Iterator

import click

from toolrein.core.conversation import Call, Tool
from toolrein.core.identity import Identity
from toolrein.policy.session import Conversation
from toolrein.rules.document import RuleFile
from toolrein.rules.loader import Sources, build_rules
from toolrein.workbench.bench import open_bench

_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}


def _object(**fields: object) -> dict[str, object]:
    return {"type": "object", "properties": fields}


def _cases(size: int) -> Iterator[tuple[str, dict[str, object], str]]:
    """A name, the schema of the argument `a`, and that argument as the model wrote it."""

    def many(item: str) -> str:
        return f"[{','.join([item] * (size // (len(item) + 1)))}]"

    def array(items: object) -> dict[str, object]:
        return {"type": "array", "items": items}

    row = _object(user_id=_NUMBER, note=_TEXT)
    wide = _object(user_id=_NUMBER, **{f"field_{n}": _TEXT for n in range(100)})
    union = {"anyOf": [_object(kind={"const": f"k{n}"}, n=_NUMBER) for n in range(20)]}
    yield "nothing to mend", array(row), many('{"user_id":1}')
    yield "line breaks in a text", _TEXT, '"' + "a\n" * (size // 2) + '"'
    yield "trailing commas", array(array(_NUMBER)), many("[1,]")
    yield "an array in a string", array(row), json.dumps(many('{"user_id":1}'))
    yield "numbers in strings", array(_NUMBER), many('"1.5"')
    yield "nulls", array(row), many('{"note":null}')
    yield "misspelt keys", array(row), many('{"userId":1}')
    yield "misspelt keys among 100 fields", array(wide), many('{"userId":1}')
    yield "a union of 20 objects", array(union), many('{"kind":"k19","n":"1"}')
    yield "numbers that cannot be mended", array(_NUMBER), many('"x"')
    yield "a union that cannot be mended", array(union), many('{"kind":"k19","n":"x"}')


@click.command("repairs")
@click.option("--size", default=1_000_000, help="Of the arguments, in bytes.")
def repairs(size: int) -> None:
    """Time one large call with each kind of fault."""
    with open_bench(
        build_rules(Sources((RuleFile("rules.yaml", "tools: {load: {risk: low}}"),), {}))
    ) as bench:
        for name, schema, text in _cases(size):
            conversation = Conversation([Tool("load", schema=json.dumps(_object(a=schema)).encode())])
            session = bench.run(bench.enforcer.open(bench.policy, Identity("default"), conversation))
            began, cpu = time.monotonic(), time.process_time()
            [decision] = bench.run(
                bench.enforcer.decide(session, [[Call("call", "load", f'{{"a":{text}}}')]])
            )
            wall, cpu = time.monotonic() - began, time.process_time() - cpu
            click.echo(f"{name}: {decision.state} in {wall:.2f} s, {cpu:.2f} s of CPU")
