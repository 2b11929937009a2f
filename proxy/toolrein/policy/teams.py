"""The models that an agent may use."""

import re

from toolrein.core.errors import Refused
from toolrein.policy.policy import Policy
from toolrein.rules.globs import matches

# What Google and Bedrock may write before a model's own name. An application profile's id names no model.
_QUALIFIER = re.compile(
    r"^(?:(?:(?:projects/[^/]+/locations/[^/]+/)?publishers/[^/]+/)?models/"
    r"|arn:[^/]+:(?:foundation-model|inference-profile)/)"
)


def model_refusal(policy: Policy, agent: str, model: str) -> Refused | None:
    """The refusal of a request for a model that is not among the agent's `models`.

    `model` is empty if it cannot be told. The provider may then run any, so only `*` lets it by.
    """
    section = (policy.rules.agents or {}).get(agent)
    if section is None or section.models is None:
        return None
    plain = _QUALIFIER.sub("", model)
    if any(matches(glob, model) or matches(glob.removeprefix("models/"), plain) for glob in section.models):
        return None
    problem = (
        f"This agent may not use the model `{policy.stored_name(model)}`"
        if model
        else "toolrein cannot tell which model this request would use, and this agent may use only some"
    )
    message = f"{problem}. Its models: {', '.join(section.models)}."
    return Refused(message, code="model", rule=section.at("models"), shadow=policy.shadow)
