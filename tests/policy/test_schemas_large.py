"""Large arguments are mended and described by short cuts, which must not change the outcome."""

import json
import random

import pytest

from toolrein.policy.schemas import compile_schema, excerpt, repairs
from toolrein.policy.schemas import schema as schemas
from toolrein.policy.schemas.shapes import Shape

NAMES = ["kind", "user_id", "userId", "n", "rows"]
SCALARS = [None, 1, 1.5, True, "1", "true", "x", "a", "b", "[1]", '{"n":"2"}']


class NoCache:
    narrowed, field, item = map(staticmethod, (Shape.narrowed, Shape.field, Shape.item))


def random_schema(rng, depth=3):
    def record(**fixed):
        fields = {name: random_schema(rng, depth - 1) for name in rng.sample(NAMES[1:], 2)}
        extra = rng.choice([{}, {}, {"additionalProperties": {"type": "integer"}}, {"required": ["n"]}])
        return {"type": "object", "properties": fields | fixed} | extra

    match rng.randrange(6) if depth else 0:
        case 0:
            return {"type": rng.choice(["integer", "number", "string", "boolean"])}
        case 1:
            return {"$ref": "#"}
        case 2:
            leading = {"prefixItems": [random_schema(rng, 0)]} if rng.random() < 0.4 else {}
            return {"type": "array", "items": random_schema(rng, depth - 1)} | leading
        case 3:
            return {"anyOf": [record(kind={"const": tag}) for tag in "ab"] + [random_schema(rng, 0)]}
    return record()


def random_value(rng, depth=3):
    match rng.randrange(4) if depth else 0:
        case 0:
            return rng.choice(SCALARS)
        case 1:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    tag = {"kind": rng.choice(["a", "b", "c", 1])} if rng.random() < 0.6 else {}
    return {name: random_value(rng, depth - 1) for name in rng.sample([*NAMES, "UserID"], 3)} | tag


def holding(items, **more):
    source = {"type": "object", "properties": {"rows": {"type": "array", "items": items} | more}}
    return compile_schema(json.dumps(source).encode())


def test_remembering_shapes_changes_no_repair(monkeypatch):
    rng = random.Random(0)
    cases = [
        (holding(random_schema(rng)), {"rows": [random_value(rng) for _ in range(25)]}) for _ in range(150)
    ]
    monkeypatch.setattr(schemas, "MAX_REPAIRS", 10**6)
    quick = [schema.repair(arguments) for schema, arguments in cases]
    monkeypatch.setattr(repairs, "ShapeCache", NoCache)
    assert json.dumps(quick) == json.dumps([schema.repair(arguments) for schema, arguments in cases])
    assert sum(bool(made) for _, made in quick) > 75


def test_an_excerpt_gives_the_first_problems_of_the_whole(monkeypatch):
    rng, cases = random.Random(1), []
    while len(cases) < 100:
        schema, values = holding(random_schema(rng, 2)), [random_value(rng, 2) for _ in range(20)]
        if good := [each for each in values if not schema.problems({"rows": [each]})]:
            cases.append((schema, {"rows": rng.choices(good, k=rng.randrange(150)) + values * 3}))
    monkeypatch.setattr(excerpt, "STEP", 32)
    quick = [schema.problems(arguments) for schema, arguments in cases]
    monkeypatch.setattr(excerpt, "STEP", 10**9)
    for found, (schema, arguments) in zip(quick, cases, strict=True):
        whole = schema.problems(arguments)
        assert found == whole[: max(len(found), 1)]


@pytest.mark.parametrize(
    ("more", "rows", "words"),
    [
        ({"minItems": 3000}, [1] * 2500 + ["x"] * 2500, "`rows[2500]` has the wrong type"),
        ({"maxItems": 3000}, [1] * 5000, "`rows` has too many items"),
        ({"uniqueItems": True}, [*range(5000), 0], "`rows` has the same item twice"),
        ({"minItems": 6000}, [1] * 5000, "`rows` has too few items"),
    ],
)
def test_cutting_an_array_neither_makes_nor_hides_a_problem(more, rows, words):
    assert holding({"type": "integer"}, **more).problems({"rows": rows})[0].words == words


def test_errors_are_built_only_for_the_items_near_the_first():
    arguments = {"rows": [1] * 30_000 + ["x"] * 30_000}
    cut = excerpt.invalid_excerpt(arguments, lambda each: "x" not in each["rows"], set(), 0)
    assert 5 <= cut["rows"].count("x") <= 2 * excerpt.STEP


@pytest.mark.parametrize("needs_more", [{"contains": {"const": 0}}, {"not": {"maxItems": 300}}])
def test_a_schema_that_only_the_opening_part_breaks_hides_no_later_problem(needs_more):
    rows = [1] * 300 + [0] + [1] * 2000 + ["x"]
    [problem] = holding({"type": "integer"}, **needs_more).problems({"rows": rows})
    assert problem.words == "`rows[2301]` has the wrong type"


def test_an_item_that_an_array_must_contain_is_not_cut_off():
    rows = [1] * 2000 + [0, "x"]
    [problem] = holding({"type": "integer"}, contains={"const": 0}).problems({"rows": rows})
    assert problem.words == "`rows[2001]` has the wrong type"
