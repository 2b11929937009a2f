"""Guards without a proxy: rule text and arguments in, violations out."""

from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from toolrein.core.identity import Caller
from toolrein.core.risk import Risk
from toolrein.policy.guards import guard_violations
from toolrein.policy.tools import ToolKey, resolve
from toolrein.rules.guards import sql
from toolrein.rules.loader import load_rules

LATE_ON_A_THURSDAY = datetime(2026, 1, 1, 23, tzinfo=ZoneInfo("Asia/Shanghai"))


@cache
def load(text):
    with TemporaryDirectory() as folder:
        Path(folder, "rules.yaml").write_text(text, encoding="utf-8")
        return load_rules(Path(folder))


def violations(text, arguments, *, user=None, declares=lambda path: True):
    """Against a call of the tool `t`."""
    entries = resolve(load(text), ToolKey("t", "support", None)).entries
    caller = Caller("support", "session", user, None, Risk.MEDIUM)
    return list(guard_violations(entries, "t", arguments, caller, LATE_ON_A_THURSDAY, declares))


def sql_problem(query, allow, tables, dialect):
    return sql.sql_problem(query, sql.Sql.model_construct(allow=tuple(allow), tables=tables, dialect=dialect))
