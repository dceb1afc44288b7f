"""The wire shapes: the other forms in which clients send the same request.

The strategies make them, the canonical form and the reducer undo them, an adapter may convert them, and each
has its feature. A new shape is one more row of `SHAPES`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from operator import is_not
from typing import NamedTuple

from chatfuzz.data.case import (
    REASONING_FIELDS,
    Case,
    Json,
    Message,
    arguments_of,
    calls_of,
    function_of,
    reasoning_field_of,
)
from chatfuzz.data.fields import with_arguments, without


class Usual(NamedTuple):
    """The forms that a template is written for."""

    parts_for: Collection[str] = ()
    no_text: str = "empty"
    arguments: str = "object"
    reasoning: str | None = None


@dataclass(frozen=True)
class WireShape:
    name: str
    words: str
    field: str
    """What a fault in this shape is said to damage. It goes into a finding's id."""
    undo: Callable[[Message, Usual], Message | None]
    """The message in the usual form, or None if it does not have this shape."""
    make: tuple[Callable[[Message], Message], ...] = ()
    """Ways to give a usual message this shape. Each leaves alone a message that cannot have it."""
    feature: str | None = None
    """What a case with this shape is said to need."""
    found: Callable[[Message], object] | None = None
    """Tells the feature, where that is more than what `undo` changes for an ordinary template."""
    conversions: tuple[str, ...] = ()
    """What an adapter may do with it, undeclared, where the template cannot take it."""
    of_request: bool = False
    """It is a shape of the request's own keys: the functions get those in place of a message."""

    def is_in(self, message: Message) -> bool:
        return bool(self.found(message) if self.found else self.undo(message, _ORDINARY) is not None)

    def made(self, case: Case, way: int = 0, role: str | None = None) -> Case:
        """The case with every message, or those of one role, in this shape."""
        make = self.make[way]
        if self.of_request:
            return case.replace(**make({"tools": case.tools}))
        messages = [
            make(message) if role in (None, message["role"]) else message for message in case.messages
        ]
        if isinstance(case.continue_final_message, str):
            messages[-1] = case.messages[-1]
        return case.replace(messages=messages)

    def undone(self, case: Case, usual: Usual | None = None) -> tuple[Case, int | None]:
        """The case without this shape, and the first message that had it. The same object if none did."""
        usual = usual or _ORDINARY
        if self.of_request:
            keys = self.undo({"tools": case.tools}, usual)
            return case if keys is None else case.replace(**keys), None
        new = {n: other for n, message in enumerate(case.messages) if (other := self.undo(message, usual))}
        if not new:
            return case, None
        messages = [new.get(n, message) for n, message in enumerate(case.messages)]
        continued = case.continue_final_message
        if isinstance(continued, str) and continued not in messages[-1]:
            continued = usual.reasoning or continued
        return case.replace(messages=messages, continue_final_message=continued), min(new)


_ORDINARY = Usual()


def _in_parts(message: Message, *texts: str) -> Message:
    return {**message, "content": [{"type": "text", "text": text} for text in texts]}


def _as_parts(message: Message, *more: str) -> Message:
    text = message.get("content")
    return _in_parts(message, text, *more) if text and isinstance(text, str) else message


def _joined(message: Message, usual: Usual) -> Message | None:
    parts = message.get("content")
    if not isinstance(parts, list) or message["role"] in usual.parts_for:
        return None
    if any(part.get("type", "text") != "text" for part in parts):
        return None
    joined = {**message, "content": "\n".join(part.get("text") or "" for part in parts)}
    return _silent("empty", joined, usual) or joined


def _parted(message: Message, usual: Usual) -> Message | None:
    text = message.get("content")
    if message["role"] not in usual.parts_for or not isinstance(text, str):
        return None
    return _in_parts(message, text) if text or _no_text(message, usual) == "empty" else None


def _no_text(message: Message, usual: Usual) -> str:
    return usual.no_text if message.get("tool_calls") else "empty"


def _silent(form: str, message: Message, usual: Usual) -> Message | None:
    """A message that says nothing has empty, null or absent content."""
    content = message.get("content")
    if content or form != ("absent" if "content" not in message else "null" if content is None else "empty"):
        return None
    wanted = _no_text(message, usual)
    if isinstance(content, list) or form == wanted:
        return None
    if wanted == "empty" and message["role"] in usual.parts_for:
        return _in_parts(message, "")
    if wanted == "absent":
        return without(message, "content")
    return {**message, "content": "" if wanted == "empty" else None}


def _no_nulls(message: Message, usual: Usual) -> Message | None:
    filled = _silent("null", message, usual)
    unset = usual.reasoning and len(message) > 2 and reasoning_field_of(message) is None
    if unset and not message.keys().isdisjoint(REASONING_FIELDS):
        return without(filled or message, *REASONING_FIELDS)
    return filled


def _only_calls(message: Message) -> bool:
    return bool(message.get("tool_calls")) and not message.get("content")


def _null_reasoning(message: Message) -> Message:
    plain = message["role"] == "assistant" and reasoning_field_of(message) is None
    return dict.fromkeys(REASONING_FIELDS[:2]) | message if plain else message


def _arguments_as(form: str, message: Message) -> Message | None:
    def converted(call: Json) -> Json:
        given = function_of(call).get("arguments")
        if isinstance(given, str if form == "string" else dict):
            return call
        if not isinstance(value := arguments_of(call), dict):
            return call
        return with_arguments(call, json.dumps(value, ensure_ascii=False) if form == "string" else value)

    if not (calls := message.get("tool_calls")):
        return None
    new = list(map(converted, calls))
    return {**message, "tool_calls": new} if any(map(is_not, new, calls)) else None


def _other_key(message: Message) -> Message:
    given = reasoning_field_of(message)
    other = REASONING_FIELDS[2 if given == REASONING_FIELDS[0] else 0]
    return {other if key == given else key: value for key, value in message.items()}


def _usual_key(message: Message, usual: Usual) -> Message | None:
    if usual.reasoning is None or len(message) <= 2 or isinstance(message.get(usual.reasoning), str):
        return None
    given = reasoning_field_of(message)
    return {**without(message, given), usual.reasoning: message[given]} if given else None


def _answer_with(calls: Json, message: Message) -> Message:
    return (
        message | {"tool_calls": calls}
        if message["role"] == "assistant" and not calls_of(message)
        else message
    )


_ROWS = (
    WireShape(
        "parts",
        "content given as a list of text parts",
        "parts",
        undo=_joined,
        make=(_as_parts, lambda message: _as_parts(message, "more")),
        feature="parts",
        found=lambda message: isinstance(message.get("content"), list),
        conversions=("join_parts", "concatenate_parts"),
    ),
    WireShape("string", "content given as a string", "parts", undo=_parted, conversions=("text_as_parts",)),
    WireShape(
        "arguments",
        "the other form of arguments, string or object,",
        "argument",
        undo=lambda message, usual: _arguments_as(usual.arguments, message),
        make=(lambda message: _arguments_as("string", message) or message,),
        feature="string_arguments",
        found=lambda m: any(isinstance(function_of(call).get("arguments"), str) for call in calls_of(m)),
        conversions=("parse_arguments",),
    ),
    WireShape(
        "null",
        "a null value",
        "content",
        undo=_no_nulls,
        make=(lambda m: {**m, "content": None} if _only_calls(m) else m, _null_reasoning),
        feature="null_content",
        found=lambda message: any(message.get(key, "") is None for key in ("content", *REASONING_FIELDS)),
        conversions=("null_content",),
    ),
    WireShape(
        "absent",
        "absent content",
        "content",
        undo=partial(_silent, "absent"),
        make=(lambda message: without(message, "content") if _only_calls(message) else message,),
        feature="absent_content",
        conversions=("null_content",),
    ),
    WireShape("empty", "empty content", "content", undo=partial(_silent, "empty")),
    WireShape(
        "empty_calls",
        "an empty or null tool_calls",
        "tool_calls",
        undo=lambda message, _: None if message.get("tool_calls", True) else without(message, "tool_calls"),
        make=(partial(_answer_with, []), partial(_answer_with, None)),
        feature="empty_calls",
        conversions=("empty_lists",),
    ),
    WireShape(
        "empty_tools",
        "an empty list of tools",
        "tools",
        undo=lambda keys, _: {"tools": None} if keys["tools"] == [] else None,
        make=(lambda keys: {"tools": keys["tools"] or []},),
        feature="empty_tools",
        conversions=("empty_lists",),
        of_request=True,
    ),
    WireShape(
        "reasoning_alias", "reasoning under another key", "reasoning", undo=_usual_key, make=(_other_key,)
    ),
)
SHAPES = {shape.name: shape for shape in _ROWS}
WAYS = [(shape, way) for shape in _ROWS for way in range(len(shape.make))]
"""Every way to make a shape, as `shape.made(case, way)` takes it."""


def canonical(case: Case, usual: Usual, keep: str | None = None) -> tuple[Case, dict[str, int | None]]:
    """The case in the usual shapes, apart from `keep`; and each other shape, with a message that had it."""
    found = {}
    if case.tools is None and not usual.parts_for and all(map(is_plain, case.messages)):
        return case, {}
    for name, shape in SHAPES.items():
        other, index = (case, None) if name == keep else shape.undone(case, usual)
        if other is not case:
            case, found[name] = other, index
    return case, found


def is_plain(message: Message) -> bool:
    """A role and a string, which is no other shape of anything."""
    return len(message) == 2 and isinstance(message.get("content"), str)
