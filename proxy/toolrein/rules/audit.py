"""The `audit` section: how long records are kept."""

from pydantic import Field

from toolrein.rules.durations import Duration
from toolrein.rules.sections import Section


class Audit(Section):
    keep: Duration | None = Field(default=None, description="Prune records that are older. Absent: keep all.")
