"""Takes a leading slash word in a user's message for a client command."""

import copy
import re

COMMAND = re.compile(r"\A/[a-z_]{2,16} +")


def _clean(text):
    return COMMAND.sub("", text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "user":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
