"""Moves timestamps with an offset in call arguments to UTC."""

import copy
import datetime


def _convert(value):
    if not isinstance(value, str):
        return value
    try:
        moment = datetime.datetime.fromisoformat(value)
        return moment.astimezone(datetime.UTC).isoformat() if moment.utcoffset() else value
    except (ValueError, OverflowError):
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
