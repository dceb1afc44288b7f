"""Removes footnote markers from earlier answers."""

import copy
import re

MARKER = re.compile(r"\[\^\d+\]|\u3010\d+(?::\d+)?\u2020[^\u3011]*\u3011")


def _clean(text):
    return MARKER.sub("", text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "assistant":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
