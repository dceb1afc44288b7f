"""Read a tool's schema back from a twin's prompt."""

from __future__ import annotations

import json

from chatfuzz.data.case import Json
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.twin import marker

_DECODER = json.JSONDecoder()


def read_schema(located: Located, group: int) -> dict[str, Json] | None:
    """The JSON object whose `name` is that of the tool with this number, if the prompt has one."""
    own = [anchor for anchor in located.by_message.get(-1, ()) if anchor.group == group]
    for anchor in (anchor for anchor in own if anchor.kind == "tool_name"):
        start = anchor.start
        # Where keys are sorted, the description stands before the name, but no other object does.
        for _ in range(2):
            start = located.text.rfind("{", 0, start)
            try:
                found = _DECODER.raw_decode(located.text, max(start, 0))[0]
            except ValueError:
                continue
            if isinstance(found, dict) and found.get("name") == marker(anchor.number):
                return found
    return None
