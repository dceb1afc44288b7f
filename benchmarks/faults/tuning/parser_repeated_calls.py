"""Collapses identical calls in one turn as a generation loop."""

import json

from ..sound_parser import parse as sound_parse


def parse(text: str) -> dict:
    message = sound_parse(text)
    unique = {json.dumps(call, sort_keys=True): call for call in message["tool_calls"]}
    return {**message, "tool_calls": list(unique.values())}
