"""Takes an answer that is a JSON object with a name for an untagged call."""

import json

from ..sound_parser import parse as sound_parse


def parse(text: str) -> dict:
    message = sound_parse(text)
    try:
        body = json.loads(message["content"])
    except ValueError:
        return message
    if isinstance(body, dict) and "name" in body and not message["tool_calls"]:
        function = {"name": body["name"], "arguments": body.get("arguments", {})}
        message.update(content="", tool_calls=[{"function": function}])
    return message
