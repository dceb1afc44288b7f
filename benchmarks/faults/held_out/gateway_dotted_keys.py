"""Expands dotted argument names into nested objects."""

import copy


def _adapt(arguments):
    result = {}
    for key, value in arguments.items():
        *parents, leaf = key.split(".")
        node = result
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        node[leaf] = value
    return result


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        for call in message.get("tool_calls") or []:
            function = call.get("function", call)
            if isinstance(function.get("arguments"), dict):
                function["arguments"] = _adapt(function["arguments"])
    return request
