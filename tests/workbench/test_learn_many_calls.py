"""`learn` keeps most of a long log on disk, and still learns from all of it."""

from toolrein.workbench.learn import held_out, write_draft
from toolrein.workbench.sources import RecordedCall, Recording
from toolrein.workbench.spool import Spool


def draft_of(tool, arguments):
    calls = Spool(RecordedCall(tool, each, n / 10) for n, each in enumerate(arguments))
    return write_draft(Recording(recorded=True, calls=calls))


def test_a_rare_value_among_thousands_widens_its_guard(monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_HELD_OUT", 20)
    usual = [{"url": f"https://a.example/{n}", "path": f"/srv/app/src/{n}.py"} for n in range(1500)]
    draft = draft_of("fetch", [*usual, {"url": "https://b.example/", "path": "/srv/app/x.md"}, *usual])
    assert 'hosts: ["a.example", "b.example"]' in draft.text
    assert 'under: ["/srv/app"]' in draft.text
    assert "# 601 in the busiest minute, 3001 in all" in draft.text
    assert draft.notes == [
        "Held out: a draft from the oldest 2981 calls, on the newest 20: 20 allowed, 0 held, 0 refused."
    ]


def test_keys_that_are_data_leave_the_usual_fields_their_guards():
    draft = draft_of(
        "fetch", [{"url": "https://a.example/", f"key{n}": "https://b.example/"} for n in range(700)]
    )
    assert 'url: {hosts: ["a.example"], required: true}' in draft.text
    assert "key400 has no guard" in draft.text
    assert "key600" not in draft.text


def test_spools_that_are_filled_and_read_in_turn_keep_their_items():
    items = [{"n": n, "text": "\ud83d" * (n % 300)} for n in range(2000)]
    first, second = Spool(items), Spool()
    for item in first:
        second.append(item)
    assert (list(first), list(second), len(second)) == (items, items, 2000)
