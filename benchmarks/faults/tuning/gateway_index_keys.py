"""Turns objects keyed 0, 1, 2 into lists, as a PHP hop does."""

import copy


def _repack(value):
    if not isinstance(value, dict):
        return value
    if value and list(value) == [str(index) for index in range(len(value))]:
        return list(value.values())
    return _adapt(value)


def _adapt(arguments):
    return {key: _repack(value) for key, value in arguments.items()}


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        for call in message.get("tool_calls") or []:
            function = call.get("function", call)
            if isinstance(function.get("arguments"), dict):
                function["arguments"] = _adapt(function["arguments"])
    return request
