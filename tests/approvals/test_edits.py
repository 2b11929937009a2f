import pytest

from toolrein.approvals.edits import restore
from toolrein.approvals.people import DecisionError
from toolrein.approvals.views import shown_arguments
from toolrein.policy.redaction import Redactor

REDACTOR = Redactor()
IP, FIELD = REDACTOR.text("10.0.0.1"), "[REDACTED:field]"
TWO = "allow 10.0.0.1; deny 10.0.0.2"
ROWS = [{"n": 1, "pin": "a"}, {"n": 2, "pin": "b"}]


def edit(real, edited):
    return restore({"x": real}, shown_arguments(REDACTOR, {"x": real}, ["pin"]), {"x": edited})["x"]


def rows(*numbers):
    return [{"n": n, "pin": FIELD} for n in numbers]


def test_recipients_and_amounts_stay_readable():
    payment = {"to": "ops@example.com", "iban": "DE89370400440532013000", "amount": 13812345678}
    assert shown_arguments(REDACTOR, payment, []) == payment


@pytest.mark.parametrize(
    ("real", "edited", "expected"),
    [
        ("ping 10.0.0.1", f"ping -c 1 {IP}", "ping -c 1 10.0.0.1"),
        ("ping 10.0.0.1", "ping 10.0.0.9", "ping 10.0.0.9"),
        (TWO, f"allow {IP} now; deny {IP}", "allow 10.0.0.1 now; deny 10.0.0.2"),
        (TWO, f"deny {IP}", "deny 10.0.0.2"),
        ('{"pin":7,"n":1}', f'{{"pin": "{FIELD}", "n": 2}}', '{"pin": 7, "n": 2}'),
        ({"10.0.0.1": 1}, {IP: True}, {"10.0.0.1": True}),
        ({"pin": {"a": 1}, "n": 1}, {"pin": FIELD}, {"pin": {"a": 1}}),
        (ROWS, rows(2), ROWS[1:]),
        (ROWS, rows(2, 1), ROWS[::-1]),
        (ROWS, rows(1, 5), [ROWS[0], {"n": 5, "pin": "b"}]),
        (["10.0.0.1", "10.0.0.2"], ["x", IP, IP], ["x", "10.0.0.1", "10.0.0.2"]),
    ],
)
def test_hidden_values_that_are_left_alone_come_back(real, edited, expected):
    assert repr(edit(real, edited)) == repr(expected)


@pytest.mark.parametrize(
    ("real", "edited"),
    [
        ("ping 10.0.0.1; ping 10.0.0.2", f"ping {IP}"),
        (TWO, f"deny {IP}; allow {IP}"),
        ("ping 10.0.0.1", f"ping {IP} {IP}"),
        ("ping 10.0.0.1", f"ping {IP[:-1]}"),
        ("plain", f"plain {IP}"),
        ({"pin": "a"}, {"pin": FIELD, "note": FIELD}),
        (["10.0.0.1", "10.0.0.2"], [IP]),
        (ROWS, rows(5)),
        (ROWS, rows(5, 6)),
    ],
)
def test_an_edit_that_could_mean_two_things_is_refused(real, edited):
    with pytest.raises(DecisionError, match=r"unclear .* in arguments\.x"):
        edit(real, edited)
