"""Cuts tool descriptions to a provider's limit."""

import copy

MAX_DESCRIPTION = 1024


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for tool in request.get("tools") or []:
        function = tool.get("function", tool)
        if function.get("description"):
            function["description"] = function["description"][:MAX_DESCRIPTION]
    return request
