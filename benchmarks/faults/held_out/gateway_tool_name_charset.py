"""Makes declared tool names safe but leaves the calls in the history alone."""

import copy
import re

UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for tool in request.get("tools") or []:
        function = tool.get("function", tool)
        function["name"] = UNSAFE.sub("_", function.get("name", ""))
    return request
