"""The models that an agent may use."""

from toolrein.core.errors import Refused
from toolrein.policy.policy import Policy
from toolrein.rules.globs import matches


def model_refusal(policy: Policy, agent: str, model: str) -> Refused | None:
    """The refusal of a request for a model that is not among the agent's `models`."""
    section = (policy.rules.agents or {}).get(agent)
    if section is None or section.models is None or any(matches(glob, model) for glob in section.models):
        return None
    message = f"This agent may not use that model. Its models: {', '.join(section.models)}."
    return Refused(message, code="model", rule=section.at("models"), shadow=policy.shadow)
