"""Treats a user message equal to the one just before it as a double click."""


def rewrite(request: dict) -> dict:
    messages = []
    for message in request["messages"]:
        if not (messages and message["role"] == "user" and message == messages[-1]):
            messages.append(message)
    return {**request, "messages": messages}
