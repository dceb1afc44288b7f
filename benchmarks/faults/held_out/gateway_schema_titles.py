"""Removes generated titles from schemas, and with them any property of that name."""

import copy


def _simplify(node):
    node.pop("title", None)


def _visit(node):
    if isinstance(node, dict):
        _simplify(node)
        _visit(list(node.values()))
    elif isinstance(node, list):
        for child in node:
            _visit(child)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for tool in request.get("tools") or []:
        _visit(tool.get("function", tool).get("parameters"))
    return request
