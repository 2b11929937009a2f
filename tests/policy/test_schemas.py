import copy
import json

import pytest

from toolrein.policy.arguments import Malformed
from toolrein.policy.schemas import compile_schema, read_arguments

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
USER = {"type": "object", "properties": {"user_id": INTEGER}}
PET = {
    "oneOf": [
        {"properties": {"kind": {"const": "cat"}, "age": INTEGER}},
        {"properties": {"kind": {"const": "dog"}, "age": STRING}},
    ]
}


def compiled(schema):
    schema = compile_schema(json.dumps(schema).encode())
    assert schema.fault is None
    return schema


def field(schema):
    return compiled({"type": "object", "properties": {"x": schema}, "$defs": {"User": USER}})


@pytest.mark.parametrize(
    ("text", "repairs"),
    [
        ('{"a": [",]"]}', 0),
        ('```json\r\n{"a": [",]"]}\r\n```', 1),
        ('{"a": [",]",],\n}', 1),
        (json.dumps('{"a": [",]"]}'), 1),
        ('```\n{"a": [",]"],}\n```', 2),
    ],
)
def test_text_with_one_reading_is_read(text, repairs):
    arguments, made = read_arguments(text)
    assert (arguments, len(made)) == ({"a": [",]"]}, repairs)


@pytest.mark.parametrize(
    "text",
    [
        *('{"a": 1', '{"a": 1,', '{"a": "b', '```json\n{"a": 1}', '```{"a": 1```', json.dumps('{"a": 1')),
        *('{"a": 1}{"a": 2}', '```{"a": 1}``` ```{"a": 2}```', 'Sure: {"a": 1}', '{"a": 1},'),
        *('{"a": 1, "a": 2,}', json.dumps('{"a": 1, "a": 2}'), "{,}", '{"a": [1,,]}', "[1]", '"a"', ""),
    ],
)
def test_other_text_is_malformed(text):
    with pytest.raises(Malformed):
        read_arguments(text)


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        (INTEGER, "5", 5),
        (INTEGER, str(10**30), 10**30),
        ({"type": "number"}, "-5.50", -5.5),
        ({"type": "boolean"}, "false", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [INTEGER, NULL]}, "5", 5),
        ({"type": "array", "items": INTEGER}, '[1, "2"]', [1, 2]),
        ({"items": [STRING, INTEGER]}, ["1", "2"], ["1", 2]),
        ({"additionalProperties": INTEGER}, {"k": "1"}, {"k": 1}),
        ({"anyOf": [{"$ref": "#/$defs/User"}, NULL]}, '{"userId": "7"}', {"user_id": 7}),
        (USER, {"userId": "7"}, {"user_id": 7}),
        (USER, {"user_id": None}, {}),
        (PET, {"kind": "cat", "age": "3"}, {"kind": "cat", "age": 3}),
    ],
)
def test_slips_are_mended_in_a_copy(schema, sent, meant):
    arguments = {"x": copy.deepcopy(sent)}
    repaired, repairs = field(schema).repair(arguments)
    assert json.dumps(repaired) == json.dumps({"x": meant})
    assert repairs
    assert arguments == {"x": sent}
    assert field(schema).problems(repaired) == []


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        *((INTEGER, sent) for sent in ("007", "1,000", 5.5, "5.5", "+5", "5\n", "\u0665", "true", True)),
        ({"type": "number"}, "0.12345678901234567890123"),
        ({"type": "boolean"}, "1"),
        (STRING, 5),
        ({"type": "array"}, "[1, 2"),
        ({"type": "object"}, '{"a": 1, "a": 2}'),
        ({"anyOf": [INTEGER, {"enum": ["all"]}]}, "5"),
        (USER | {"required": ["user_id"]}, {"user_id": None}),
    ],
)
def test_guesses_are_refused(schema, sent):
    assert field(schema).repair({"x": sent}) == ({"x": sent}, [])
    assert field(schema).problems({"x": sent})


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({"type": ["string", "integer"]}, "5"),
        (INTEGER | {"minimum": 0}, 10**400),
        (STRING | {"maxLength": 2, "pattern": "^a"}, "a\ud83d"),
        ({"enum": ["\ud83d"]}, "\ud83d"),
        (USER, {"\ud83d": 1}),
        (USER, {"userId": 1, "user_id": 2}),
        (USER, {"userId": 1, "UserID": 2}),
        (USER, {"_user_id": 1}),
        (USER | {"additionalProperties": True}, {"userId": 1}),
        ({"properties": {"user_id": {}, "userid": {}}}, {"userId": 1}),
        (PET, {"kind": "dog", "age": "3"}),
        ({"format": "uri"}, "example.com"),
        ({"format": "date-time"}, "2026-01-02T03:04:05"),
        ({"oneOf": [{"pattern": "^(?=a)"}, {"pattern": "^(?=b)"}]}, "a"),
        ({"not": {"pattern": "^(?=a)"}}, "b"),
        ({"patternProperties": {"^(?!_)": {}}, "additionalProperties": False}, {"a": 1}),
        ({"type": "any"}, [1]),
    ],
)
def test_valid_arguments_are_left_alone(schema, sent):
    arguments = {"x": sent}
    repaired, repairs = field(schema).repair(arguments)
    assert repaired is arguments
    assert repairs == field(schema).problems(arguments) == []


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "STRING", "nullable": True, "enum": ["a"]}, None, "b"),
        ({"type": "ARRAY", "min_items": "1", "items": None}, [1], []),
        ({"type": "INTEGER", "format": "enum", "enum": ["101"]}, 101, 102),
        ({"type": "float", "minimum": 0, "exclusiveMinimum": True}, 0.1, 0),
        ({"type": "dict", "properties": {"a": {"required": True}}}, {"a": 1}, {}),
        ({"items": [INTEGER], "additionalItems": False}, [1], [1, 2]),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"pattern": "^(?!x)", "maxLength": 1}, "a", "aa"),
        ({"pattern": "^(a+)+$"}, "aaa", "a" * 5000 + "!"),
        ({"properties": {"type": INTEGER, "nullable": {}}}, {"type": 1}, {"type": "a"}),
        (USER | {"unevaluatedProperties": False}, {}, {"a": 1}),
        ({"$ref": "#"}, {"x": {}}, {"x": 1}),
        ({"format": "uuid"}, "12345678-1234-1234-1234-123456789abc", "1"),
        ({"format": "time"}, "10:30", "noon"),
        ({"propertyNames": {"maxLength": 1}}, {"a": 1}, {"aa": 1}),
        ({"contains": INTEGER, "not": {"maxItems": 1}}, [1, 2], ["a"]),
        ({"oneOf": [INTEGER, {"minimum": 5}]}, 1, 6),
        ({"additionalProperties": False}, {}, {"a": 1}),
    ],
)
def test_dialects_and_keywords_are_checked(schema, good, bad):
    assert field(schema).problems({"x": good}) == []
    assert field(schema).problems({"x": bad})


@pytest.mark.parametrize(
    ("schema", "sent", "advice"),
    [
        ({"format": "date"}, "tomorrow", "`x` must match YYYY-MM-DD; you sent 'tomorrow'"),
        ({"enum": ["a", "b"]}, "c", """`x` must be one of ["a","b"]; you sent 'c'"""),
        (USER | {"required": ["user_id"]}, {}, "`x.user_id` is required (an integer)"),
        ({"items": {"anyOf": [{"maximum": 3}, NULL]}}, [4], "`x[0]` must be at most 3; you sent 4"),
        (PET, {"kind": "cat", "age": "old"}, "`x.age` must be an integer; you sent 'old'"),
    ],
)
def test_advice_says_what_to_send(schema, sent, advice):
    assert [problem.advice for problem in field(schema).problems({"x": sent})] == [advice]


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({"pattern": "^private$"}, "private!\ud83d"),
        ({"additionalProperties": INTEGER}, {"private": "private", "private2": "5"}),
        (USER | {"additionalProperties": False}, {"private": 1}),
    ],
)
def test_words_and_repairs_hold_nothing_that_the_model_wrote(schema, sent):
    (problem, *_), (_, repairs) = field(schema).problems({"x": sent}), field(schema).repair({"x": sent})
    assert "private" in problem.advice
    assert "`x" in problem.words
    assert "private" not in problem.words + "".join(repairs)


def test_five_problems_at_most():
    assert len(field({"items": INTEGER}).problems({"x": ["a"] * 50})) == 5


@pytest.mark.parametrize(
    "text",
    [b"{private", b'["private"]', b'{"minimum": "private"}', b'{"properties": 1}', b'{"$ref": "#/private"}'],
)
def test_a_broken_schema_says_so_and_accepts_everything(text):
    schema = compile_schema(text)
    assert schema.fault
    assert "private" not in schema.fault
    assert schema.problems({"a": 1}) == []


def test_a_reference_to_a_file_is_not_followed(tmp_path):
    (other := tmp_path / "other.json").write_text("false")
    assert "never fetched" in compile_schema(json.dumps({"$ref": other.as_uri()}).encode()).fault


def test_no_schema_accepts_everything():
    schema = compile_schema(b"")
    assert (schema.fault, schema.problems({"a": 1}), schema.declares("a.b")) == (None, [], True)


def test_declares_follows_guard_paths():
    schema = field({"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/User"}}, NULL]})
    assert all(map(schema.declares, ["x", "X", "x[]", "x[].user_id"]))
    assert not any(map(schema.declares, ["y", "y[]", "x[].name"]))
    assert field({"type": "object"}).declares("x.anything")


def whole(x, **more):
    return {"properties": {"x": x}} | more


OLD_DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
NUMBERED = {"$id": "n", "$defs": {"v": INTEGER | {"$anchor": "v"}}}
WORDED = {"$id": "w", "$defs": {"v": STRING | {"$anchor": "v"}}}


@pytest.mark.parametrize(
    "schema",
    [
        whole(
            {"$ref": "https://a.test/s/n#/$defs/v"}, **{"$id": "https://a.test/s/", "$defs": {"n": NUMBERED}}
        ),
        whole({"$ref": "n#v"}, **{"$defs": {"a": NUMBERED, "b": WORDED}}),
        whole({"$ref": "n#v"}, **{"$defs": {"a": WORDED, "b": NUMBERED}}),
        whole(NUMBERED | {"$ref": "#/$defs/v"}, **{"$defs": {"v": STRING}}),
        whole({"$id": "x", "$ref": "#/$defs/v"}, **{"$defs": {"v": INTEGER}}),
        whole({"id": "x", "$ref": "#/$defs/v", "$defs": {"v": STRING}}, **{"$defs": {"v": INTEGER}}),
        whole(WORDED | {"$ref": "#/$defs/v"}, **OLD_DRAFT, **{"$defs": {"v": INTEGER}}),
        whole({"$ref": "#v"}, **{"$id": "urn:a:b", "$defs": {"default": INTEGER | {"$id": "#v"}}}),
        whole({"$ref": "n#v"}, default=WORDED | {"$id": "n"}, **{"$defs": {"a": NUMBERED}}),
        whole(
            {"$id": "x", "$dynamicRef": "#v", "$defs": {"v": STRING | {"$dynamicAnchor": "v"}}},
            **{"$defs": {"v": INTEGER | {"$dynamicAnchor": "v"}}},
        ),
    ],
)
def test_a_reference_finds_its_target_in_the_same_document(schema):
    assert compiled(schema).problems({"x": 1}) == []
    assert compiled(schema).problems({"x": "a"})


def test_fields_behind_a_dynamic_reference_count_as_evaluated():
    more = USER | {"$dynamicAnchor": "more"}
    schema = compiled({"$dynamicRef": "#more", "unevaluatedProperties": False, "$defs": {"more": more}})
    assert schema.problems({"user_id": 1}) == []
    assert schema.problems({"user_id": "a"})


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\w+$", "Zoë", "Zoë!"),
        (r"^[\w -]+$", "山田 太-郎", "a€"),
        (r"^[^\W\d]+$", "Zoë", "Zoë1"),
        (r"^\d+$", "\u0665", "é"),
        (r"^\W$", "é", "e"),
        (r"^\\w[.]$", "\\w.", "é."),
        (r"^.+$", "a\rb", "a\nb"),
        (r"^\w{1,200}@\w{1,200}$", "Zoë@é", "Zoë;@é"),
    ],
)
def test_a_pattern_may_be_read_in_ascii_or_in_unicode(pattern, good, bad):
    schema = field({"pattern": pattern})
    assert schema.problems({"x": good}) == []
    assert [pattern in problem.advice for problem in schema.problems({"x": bad})] == [True]


def test_unicode_keys_fit_patterns_and_are_not_blamed_for_another_fault():
    schema = compiled({"patternProperties": {r"^\w+$": INTEGER}, "additionalProperties": False})
    assert schema.problems({"Zoë": 1}) == []
    assert [each.advice for each in schema.problems({"Zoë": 1, "b": []})] == [
        "`b` must be an integer; you sent []"
    ]
