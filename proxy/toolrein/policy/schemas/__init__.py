"""Checks a call's arguments against a JSON Schema, and repairs unambiguous mistakes."""

from toolrein.policy.schemas.repairs import read_arguments
from toolrein.policy.schemas.schema import Schema, compile_rule_schema, compile_schema

__all__ = ["Schema", "compile_rule_schema", "compile_schema", "read_arguments"]
