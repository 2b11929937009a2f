"""Gemini's generateContent, its stream, and countTokens."""

from toolrein.dialects.base import Dialect
from toolrein.dialects.gemini.reply import error_body
from toolrein.dialects.gemini.request import GeminiRequest, route

GEMINI = Dialect(name="gemini", provider="gemini", route=route, read=GeminiRequest, error_body=error_body)
