"""Holds back an ending that could begin a tag and never flushes it."""

from ..sound_parser import parse as sound_parse

OPENER = "<tool_call>"


def parse(text: str) -> dict:
    message = sound_parse(text)
    for size in range(len(OPENER) - 1, 0, -1):
        if message["content"].endswith(OPENER[:size]):
            message["content"] = message["content"][:-size]
            break
    return message
