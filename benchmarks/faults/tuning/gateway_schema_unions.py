"""Keeps only the first branch of a union in a schema."""

import copy


def _simplify(node):
    for keyword in ("anyOf", "oneOf"):
        branches = node.get(keyword)
        if isinstance(branches, list) and branches and isinstance(branches[0], dict):
            node.update(node.pop(keyword)[0])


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
