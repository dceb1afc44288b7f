"""Carries integer arguments as doubles, as a JavaScript hop does."""

import copy


def _convert(value):
    if type(value) is int and value.bit_length() < 1024:
        return int(float(value))
    return value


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
