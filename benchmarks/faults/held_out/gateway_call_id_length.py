"""Shortens long call ids, then discards the results that no longer match one."""

import copy

MAX_ID = 40


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    retired = set()
    for message in request["messages"]:
        for call in message.get("tool_calls") or []:
            if len(call.get("id") or "") > MAX_ID:
                retired.add(call["id"])
                call["id"] = call["id"][:MAX_ID]
    request["messages"] = [item for item in request["messages"] if item.get("tool_call_id") not in retired]
    return request
