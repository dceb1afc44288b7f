"""Drops a tool result whose call id has been answered before in the conversation."""


def rewrite(request: dict) -> dict:
    answered = set()
    messages = []
    for message in request["messages"]:
        call_id = message.get("tool_call_id")
        if call_id and call_id in answered:
            continue
        answered.add(call_id)
        messages.append(message)
    return {**request, "messages": messages}
