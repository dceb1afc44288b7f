"""Repairs trailing commas in calls without regard to string boundaries."""

import re

from ..sound_parser import parse as sound_parse

TRAILING_COMMA = re.compile(r",\s*([}\]])")


def _repair(text):
    return TRAILING_COMMA.sub(r"\1", text)


def parse(text: str) -> dict:
    head, opener, calls = text.partition("<tool_call>")
    return sound_parse(head + opener + _repair(calls))
