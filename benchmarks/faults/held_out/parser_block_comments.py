"""Strips block comments from calls before decoding them."""

import re

from ..sound_parser import parse as sound_parse

COMMENT = re.compile(r"/\*.*?\*/")


def _repair(text):
    return COMMENT.sub("", text)


def parse(text: str) -> dict:
    head, opener, calls = text.partition("<tool_call>")
    return sound_parse(head + opener + _repair(calls))
