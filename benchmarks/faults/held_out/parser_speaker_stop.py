"""Ends the answer where a line seems to open another speaker's turn."""

import re

from ..sound_parser import parse as sound_parse

NEXT_TURN = re.compile(r"\n(?:User|Human|Observation):")


def parse(text: str) -> dict:
    message = sound_parse(text)
    message["content"] = NEXT_TURN.split(message["content"], maxsplit=1)[0]
    return message
