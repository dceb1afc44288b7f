"""What every parser client needs: pieces going in, and one form of message coming out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

from chatfuzz.data.case import Json, Message, arguments_of, calls_of, function_of, reasoning_field_of, text_of
from chatfuzz.data.serving import Parsed

Sliceable = TypeVar("Sliceable", str, list[int])


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def pieces(whole: Sliceable, cuts: Sequence[float]) -> list[Sliceable]:
    """Cut at fractions of the length, so that one chunking serves characters and tokens alike."""
    bounds = sorted({0, len(whole), *(int(cut * len(whole)) for cut in cuts)})
    return [whole[start:end] for start, end in pairwise(bounds)]


def parsed_from(message: Message) -> Parsed:
    field = reasoning_field_of(message)
    calls = calls_of(message)
    if not isinstance(calls, list | tuple) or not all(
        isinstance(call, dict) and isinstance(function_of(call), dict) for call in calls
    ):
        return Parsed(error="its tool_calls are not a list of objects")
    return Parsed(
        text_of(message),
        message[field] if field else "",
        tuple((function_of(call).get("name") or "", arguments_of(call)) for call in calls),
    )


def parsed_from_deltas(deltas: Iterable[Message]) -> Parsed:
    """Add up OpenAI-style stream deltas as a client does."""
    content, reasoning = "", ""
    calls: dict[int, dict[str, Json]] = {}
    for delta in deltas:
        content += text_of(delta)
        if field := reasoning_field_of(delta):
            reasoning += delta[field]
        for piece in calls_of(delta):
            call = calls.setdefault(piece["index"], {"name": "", "arguments": ""})
            for key in call:
                call[key] += (function_of(piece) or {}).get(key) or ""
    return parsed_from({"content": content, "reasoning": reasoning, "tool_calls": list(calls.values())})
