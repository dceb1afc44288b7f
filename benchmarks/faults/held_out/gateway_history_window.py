"""Keeps the system prompt and only the latest messages."""

WINDOW = 50


def rewrite(request: dict) -> dict:
    messages = request["messages"]
    older, recent = messages[:-WINDOW], messages[-WINDOW:]
    return {**request, "messages": [item for item in older if item["role"] == "system"] + recent}
