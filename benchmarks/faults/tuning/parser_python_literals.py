"""Rewrites Python's constants in calls as JSON's, inside strings too."""

import re

from ..sound_parser import parse as sound_parse

LITERALS = {"True": "true", "False": "false", "None": "null"}
WORD = re.compile(r"\b(?:True|False|None)\b")


def _repair(text):
    return WORD.sub(lambda match: LITERALS[match[0]], text)


def parse(text: str) -> dict:
    head, opener, calls = text.partition("<tool_call>")
    return sound_parse(head + opener + _repair(calls))
