"""The fixed requests with which an adapter or a parser is sounded out."""

from __future__ import annotations

from chatfuzz.data import build
from chatfuzz.data.case import Case, Json


def asking(text: str) -> Case:
    return Case([{"role": "user", "content": text}])


def tool(description: str) -> Json:
    return build.tool("look_up", description, {"city": {"type": "string", "description": "Where."}})


PLAINEST = asking("Hello.")
