import pytest

from toolrein.dialects.anthropic.request import _TEXTS as ANTHROPIC
from toolrein.dialects.gemini.request import _TEXTS as GEMINI
from toolrein.policy.masking import PLACEHOLDER, Masker, Scanner
from toolrein.policy.redaction import Redactor

SENSITIVE = {"card": 4111111111111111, "pan": 5555555555554444.0, "phone": 13800138000, "cvv": 737}
HARMLESS = {"total": 13800138001, "order_id": 4012888888881881, "n": 737, "ok": True, "x": 0.5, "big": 10**40}


@pytest.mark.parametrize(("walker", "key"), [(ANTHROPIC, "input"), (GEMINI, "args"), (GEMINI, "response")])
def test_only_sensitive_numbers_in_a_tools_data_are_masked(walker, key):
    masker = Masker(Scanner(Redactor(), ("secrets", "pii")), b"k" * 32, "one")
    masked = walker.walk({"index": 4111111111111111, key: {"rows": [SENSITIVE, HARMLESS]}}, masker.mask)
    sensitive, harmless = masked[key]["rows"]
    assert all(PLACEHOLDER.fullmatch(each) for each in sensitive.values())
    assert harmless is HARMLESS
    assert masked["index"] == 4111111111111111
