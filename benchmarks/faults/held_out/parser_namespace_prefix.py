"""Keeps only the last part of a qualified tool name."""

import re

from ..sound_parser import parse as sound_parse

SEPARATOR = re.compile(r"\.|__")


def parse(text: str) -> dict:
    message = sound_parse(text)
    for call in message["tool_calls"]:
        call["function"]["name"] = SEPARATOR.split(call["function"]["name"])[-1]
    return message
