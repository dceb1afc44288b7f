"""Expands escapes that are left in string arguments after decoding."""

import re

from ..sound_parser import parse as sound_parse

ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def parse(text: str) -> dict:
    message = sound_parse(text)
    for call in message["tool_calls"]:
        arguments = call["function"]["arguments"]
        for key, value in arguments.items() if isinstance(arguments, dict) else ():
            if isinstance(value, str):
                arguments[key] = ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    return message
