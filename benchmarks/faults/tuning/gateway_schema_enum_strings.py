"""Writes every enum member as a string, for a backend that takes no others."""

import copy


def _simplify(node):
    members = node.get("enum")
    if isinstance(members, list) and not all(isinstance(member, str) for member in members):
        node["enum"] = [str(member) for member in members]
        node["type"] = "string"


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
