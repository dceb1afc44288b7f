"""Drops markup comments, where hidden instructions may sit."""

import copy
import re

COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def _clean(text):
    return COMMENT.sub("", text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] not in ("user", "tool"):
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
