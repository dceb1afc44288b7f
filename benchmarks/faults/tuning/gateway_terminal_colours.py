"""Takes terminal colour sequences out of tool results."""

import copy
import re

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


def _clean(text):
    return ESCAPE.sub("", text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "tool":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
