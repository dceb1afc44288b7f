"""Hypothesis strategies for conversations. They compose with any others in an ordinary `@given` test."""

from chatfuzz.strategies.arguments import arguments_for
from chatfuzz.strategies.classes import CLASSES
from chatfuzz.strategies.conversations import (
    Material,
    Plan,
    accepted_cases,
    cases,
    histories,
    prefills,
    tool_rounds,
)
from chatfuzz.strategies.custom import CaseStrategy, case_strategy
from chatfuzz.strategies.media import documents, media_parts
from chatfuzz.strategies.patterns import matches
from chatfuzz.strategies.schemas import tool_schemas
from chatfuzz.strategies.text import kazakh, texts, vocabulary_text
from chatfuzz.strategies.tools import tool_results, tool_uses
from chatfuzz.strategies.transitions import matrix
from chatfuzz.strategies.unicode import unicode_text
from chatfuzz.strategies.values import json_values

__all__ = [
    "CLASSES",
    "CaseStrategy",
    "Material",
    "Plan",
    "accepted_cases",
    "arguments_for",
    "case_strategy",
    "cases",
    "documents",
    "histories",
    "json_values",
    "kazakh",
    "matches",
    "matrix",
    "media_parts",
    "prefills",
    "texts",
    "tool_results",
    "tool_rounds",
    "tool_schemas",
    "tool_uses",
    "unicode_text",
    "vocabulary_text",
]
