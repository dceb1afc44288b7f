"""Unwraps arguments that seem to have been wrapped once too often."""

from ..sound_parser import parse as sound_parse

WRAPPERS = ("arguments", "parameters", "input")


def parse(text: str) -> dict:
    message = sound_parse(text)
    for call in message["tool_calls"]:
        arguments = call["function"]["arguments"]
        for key in WRAPPERS:
            if isinstance(arguments, dict) and isinstance(arguments.get(key), dict):
                call["function"]["arguments"] = arguments[key]
    return message
