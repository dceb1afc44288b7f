"""Drops string formats that the backend does not know."""

import copy

KNOWN_FORMATS = ("date-time", "enum")


def _simplify(node):
    if node.get("type") == "string" and node.get("format") not in KNOWN_FORMATS:
        node.pop("format", None)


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
