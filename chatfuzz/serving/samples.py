"""The fixed requests with which an adapter or a parser is sounded out."""

from __future__ import annotations

from chatfuzz.data.case import Case, Json


def asking(text: str) -> Case:
    return Case([{"role": "user", "content": text}])


def tool(description: str) -> Json:
    city = {"type": "string", "description": "Where."}
    parameters = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    function = {"name": "look_up", "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


PLAINEST = asking("Hello.")
