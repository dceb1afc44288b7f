"""Hypothesis strategies for conversations. They compose with any others in an ordinary `@given` test."""

from chatfuzz.strategies.conversations import Plan, accepted_cases, cases, histories, prefills, tool_rounds
from chatfuzz.strategies.custom import CaseStrategy, case_strategy
from chatfuzz.strategies.media import documents, media_parts
from chatfuzz.strategies.text import CLASSES, kazakh, texts
from chatfuzz.strategies.tools import arguments_for, json_values, tool_results, tool_schemas
from chatfuzz.strategies.transitions import matrix

__all__ = [
    "CLASSES",
    "CaseStrategy",
    "Plan",
    "accepted_cases",
    "arguments_for",
    "case_strategy",
    "cases",
    "documents",
    "histories",
    "json_values",
    "kazakh",
    "matrix",
    "media_parts",
    "prefills",
    "texts",
    "tool_results",
    "tool_rounds",
    "tool_schemas",
]
