"""Keeps private network addresses in tool results from the model."""

import copy
import ipaddress
import re

DOTTED = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b")


def _hide(match):
    try:
        return "[internal]" if ipaddress.ip_address(match[0]).is_private else match[0]
    except ValueError:
        return match[0]


def _clean(text):
    return DOTTED.sub(_hide, text)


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
