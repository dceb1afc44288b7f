"""Keeps the head and tail of tool results that have many lines."""

import copy

MAX_LINES = 200


def _clean(text):
    lines = text.split("\n")
    if len(lines) <= MAX_LINES:
        return text
    return "\n".join(lines[: MAX_LINES // 2] + lines[-MAX_LINES // 2 :])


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
