"""What a rule file may say about a model's price."""

from pydantic import Field

from toolrein.core.conversation import Tier
from toolrein.rules.sections import Section
from toolrein.rules.values import Amount


class Price(Section):
    """Dollars per million tokens."""

    input: Amount = Field(description="Prompt tokens.")
    output: Amount = Field(description="Reply tokens.")
    cache_read: Amount | None = Field(default=None, description="Prompt tokens read from the cache.")
    cache_write: Amount | None = Field(default=None, description="Prompt tokens written to the cache.")
    cache_write_1h: Amount | None = Field(default=None, description="Prompt tokens cached for an hour.")
    audio_cache_read: Amount | None = Field(default=None, description="Audio tokens read from the cache.")
    audio_input: Amount | None = Field(default=None, description="Audio tokens in the prompt.")
    image_input: Amount | None = Field(default=None, description="Image tokens in the prompt.")
    video_input: Amount | None = Field(default=None, description="Video tokens in the prompt.")
    audio_output: Amount | None = Field(default=None, description="Audio tokens in the reply.")
    image_output: Amount | None = Field(default=None, description="Image tokens in the reply.")
    tiers: dict[Tier, Amount] = Field(
        default={}, description="What a service tier multiplies every rate by, such as `priority: 2`."
    )
