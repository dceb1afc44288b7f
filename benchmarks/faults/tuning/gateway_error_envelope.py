"""Replaces any JSON result that has an error field with a uniform notice."""

import copy
import json


def _clean(text):
    try:
        body = json.loads(text)
    except ValueError:
        return text
    if isinstance(body, dict) and "error" in body:
        return f"Tool failed: {body['error']}"
    return text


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
