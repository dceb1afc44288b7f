"""Shortens long runs of one character."""

import copy
import re

RUN = re.compile(r"(\S)\1{31,}")


def _clean(text):
    return RUN.sub(lambda match: match[1] * 8, text)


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
