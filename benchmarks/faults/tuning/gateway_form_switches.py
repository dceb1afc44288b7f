"""Reads switch words in call arguments as booleans."""

import copy

SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


def _convert(value):
    return SWITCHES.get(value.lower(), value) if isinstance(value, str) else value


def _walk(value):
    if isinstance(value, dict):
        return {key: _walk(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item) for item in value]
    return _convert(value)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        for call in message.get("tool_calls") or []:
            function = call.get("function", call)
            if isinstance(function.get("arguments"), dict):
                function["arguments"] = _walk(function["arguments"])
    return request
