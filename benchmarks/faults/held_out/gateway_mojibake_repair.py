"""Repairs text that seems to be UTF-8 read as Windows-1252."""

import copy


def _clean(text):
    try:
        return text.encode("cp1252").decode("utf-8")
    except UnicodeError:
        return text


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
