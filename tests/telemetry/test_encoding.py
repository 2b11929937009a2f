from hypothesis import given, settings
from hypothesis import strategies as st

from toolrein.core import jsonio
from toolrein.telemetry.encoding import encode_logs

TEXT = st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=300)
SCALAR = TEXT | st.booleans() | st.integers(-(2**63) + 1, 2**63 - 1) | st.floats(allow_nan=False)


def plain(value):
    found = getattr(value, value.WhichOneof("value"))
    return tuple(map(plain, found.values)) if value.HasField("array_value") else found


def encoded(attributes):
    resource = encode_logs(attributes, []).resource_logs[0].resource
    return {each.key: plain(each.value) for each in resource.attributes}


@settings(derandomize=True, max_examples=200)
@given(st.dictionaries(TEXT, SCALAR | st.lists(TEXT, min_size=1, max_size=5).map(tuple), max_size=5))
def test_any_attributes_read_back_with_their_types(attributes):
    assert repr(encoded(attributes)) == repr(attributes)


def test_values_that_the_format_cannot_carry_are_fitted_or_left_out():
    odd = {"absent": None, "empty": (), "huge": 10**30, "half": "a\ud83d", "many": ("x",) * 500}
    assert encoded(odd) == {"huge": 2**63 - 1, "half": "a\\ud83d", "many": ("x",) * 128}


def test_a_log_is_its_record_as_stored_and_a_damaged_record_is_left_out(make):
    stored = jsonio.dump_text(make.verdict(arguments={"id": 10**30}))
    (log,) = encode_logs({}, [stored[:-9], stored, "{}"]).resource_logs[0].scope_logs[0].log_records
    assert log.body.string_value == stored
