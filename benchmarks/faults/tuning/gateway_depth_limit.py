"""Flattens arguments below a fixed depth to their type's name."""

import copy

MAX_DEPTH = 5


def _adapt(value, depth=0):
    if isinstance(value, dict | list) and depth >= MAX_DEPTH:
        return "[Object]" if isinstance(value, dict) else "[Array]"
    if isinstance(value, dict):
        return {key: _adapt(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_adapt(item, depth + 1) for item in value]
    return value


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        for call in message.get("tool_calls") or []:
            function = call.get("function", call)
            if isinstance(function.get("arguments"), dict):
                function["arguments"] = _adapt(function["arguments"])
    return request
