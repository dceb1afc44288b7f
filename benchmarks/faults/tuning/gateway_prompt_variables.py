"""Fills deployment variables into the system prompt."""

import copy
import string

VARIABLES = {"product": "Helpdesk", "region": "eu-central"}


def _clean(text):
    return string.Template(text).safe_substitute(VARIABLES)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "system":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
