"""Masks arguments whose names suggest credentials."""

import copy
import re

SENSITIVE = re.compile(r"passw(or)?d|secret|token|api_?key", re.IGNORECASE)


def _adapt(arguments):
    return {key: "<hidden>" if SENSITIVE.search(key) else value for key, value in arguments.items()}


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        for call in message.get("tool_calls") or []:
            function = call.get("function", call)
            if isinstance(function.get("arguments"), dict):
                function["arguments"] = _adapt(function["arguments"])
    return request
