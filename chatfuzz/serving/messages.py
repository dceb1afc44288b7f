"""What every parser client needs: pieces going in, and one form of message coming out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

from chatfuzz.data.case import Json, Message, arguments_of, calls_of, function_of, reasoning_field_of, text_of
from chatfuzz.data.serving import Parsed

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Sliceable = TypeVar("Sliceable", str, list[int])


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def pieces(whole: Sliceable, cuts: Sequence[float]) -> list[Sliceable]:
    """Cut at fractions of the length, so that one chunking serves characters and tokens alike."""
    bounds = sorted({0, len(whole), *(int(cut * len(whole)) for cut in cuts)})
    return [whole[start:end] for start, end in pairwise(bounds)]


def token_pieces(text: str, cuts: Sequence[float], tokenizer: PreTrainedTokenizerBase | None) -> list[str]:
    """Cut only where a server could: between tokens, so never inside a marker that is one token."""
    if tokenizer is None or not tokenizer.is_fast:
        return pieces(text, cuts)
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    ends = [piece[-1] for piece in pieces([end for _, end in offsets], cuts)]
    return [text[start:end] for start, end in pairwise(sorted({0, len(text), *ends}))]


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
