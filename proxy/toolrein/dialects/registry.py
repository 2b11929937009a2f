from toolrein.dialects.anthropic import ANTHROPIC
from toolrein.dialects.chat import CHAT
from toolrein.dialects.converse import CONVERSE
from toolrein.dialects.gemini import GEMINI
from toolrein.dialects.responses import RESPONSES

# A provider's first dialect gives the shape of our errors on routes that are not governed.
DIALECTS = (CHAT, RESPONSES, ANTHROPIC, GEMINI, CONVERSE)
