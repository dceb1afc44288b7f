"""Reads JSON results with a decimal point and writes them again when a number changes form."""

import copy
import json


def _clean(text):
    literals = []

    def number(literal):
        literals.append(literal)
        return float(literal)

    try:
        value = json.loads(text, parse_float=number)
    except ValueError:
        return text
    if all(repr(float(literal)) == literal for literal in literals):
        return text
    return json.dumps(value, ensure_ascii=False)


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
