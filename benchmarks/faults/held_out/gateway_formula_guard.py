"""Quotes arguments that a spreadsheet would run as formulas."""

import copy


def _convert(value):
    if isinstance(value, str) and len(value) > 1 and value[0] in "=@":
        return "'" + value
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
