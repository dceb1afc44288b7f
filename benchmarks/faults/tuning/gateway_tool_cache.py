"""Caches tool declarations by name and description, so a changed schema stays stale."""

import copy

_CACHE = {}


def _declaration(tool):
    function = tool.get("function", tool)
    key = (function.get("name"), function.get("description"))
    return copy.deepcopy(_CACHE.setdefault(key, copy.deepcopy(tool)))


def rewrite(request: dict) -> dict:
    if not request.get("tools"):
        return request
    return {**request, "tools": [_declaration(tool) for tool in request["tools"]]}
