"""What telemetry and people are told once a transaction has gone through."""

from dataclasses import dataclass, field

from toolrein.core.approvals import Approval
from toolrein.core.charges import Level
from toolrein.core.log import log
from toolrein.core.records import Record
from toolrein.gateway.services import Services
from toolrein.policy.shortfalls import alerts


@dataclass(slots=True)
class Committed:
    records: list[Record] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    approvals: list[Approval] = field(default_factory=list)

    def announce(self, services: Services, agent: str) -> None:
        settings = services.policy.rules.approvals
        services.telemetry.emit(self.records)
        services.telemetry.observe_levels(self.levels)
        for alert in alerts(self.levels):
            log.warning("%s (%s, agent %s)", alert.message, alert.rule, agent)
            services.notifier.budget(settings, alert, agent)
        for approval in self.approvals:
            services.notifier.held(settings, approval)
