"""Collects calls into a fixed number of slots."""

import collections

from ..sound_parser import parse as sound_parse

SLOTS = 8


def parse(text: str) -> dict:
    message = sound_parse(text)
    message["tool_calls"] = list(collections.deque(message["tool_calls"], maxlen=SLOTS))
    return message
