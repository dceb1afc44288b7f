"""Straightens typographic double quotes in calls, which can break their JSON."""

from ..sound_parser import parse as sound_parse

QUOTES = str.maketrans("\u201c\u201d", '""')


def _repair(text):
    return text.translate(QUOTES)


def parse(text: str) -> dict:
    head, opener, calls = text.partition("<tool_call>")
    return sound_parse(head + opener + _repair(calls))
