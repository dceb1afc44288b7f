"""The other shapes in which clients send the same request."""

from __future__ import annotations

import json
from collections.abc import Callable

from chatfuzz.data.case import REASONING_FIELDS, Case, Message, function_of, reasoning_field_of
from chatfuzz.data.fields import with_arguments, without

Reshape = Callable[[Message], Message]


def as_parts(message: Message) -> Message:
    text = message.get("content")
    return (
        {**message, "content": [{"type": "text", "text": text}]}
        if text and isinstance(text, str)
        else message
    )


def as_two_parts(message: Message) -> Message:
    text = message.get("content")
    if not isinstance(text, str) or not text.strip():
        return message
    return {**message, "content": [{"type": "text", "text": text}, {"type": "text", "text": "more"}]}


def null_content(message: Message) -> Message:
    return {**message, "content": None} if message.get("tool_calls") and not message["content"] else message


def absent_content(message: Message) -> Message:
    drop = message.get("tool_calls") and not message["content"]
    return without(message, "content") if drop else message


def empty_calls(message: Message) -> Message:
    return {"tool_calls": [], **message} if message["role"] == "assistant" else message


def null_calls(message: Message) -> Message:
    return {"tool_calls": None, **message} if message["role"] == "assistant" else message


def null_reasoning(message: Message) -> Message:
    plain = message["role"] == "assistant" and reasoning_field_of(message) is None
    return dict.fromkeys(REASONING_FIELDS[:2]) | message if plain else message


def unnamed_result(message: Message) -> Message:
    """The OpenAI form: a result names its call by id alone."""
    return without(message, "name")


def string_arguments(message: Message) -> Message:
    if not message.get("tool_calls"):
        return message
    calls = []
    for call in message["tool_calls"]:
        function = function_of(call)
        arguments = json.dumps(function["arguments"], ensure_ascii=False)
        calls.append(with_arguments(call, arguments))
    return {**message, "tool_calls": calls}


def reasoning_alias(message: Message) -> Message:
    field = reasoning_field_of(message)
    other = REASONING_FIELDS[0] if field != REASONING_FIELDS[0] else REASONING_FIELDS[2]
    return {other if key == field else key: value for key, value in message.items()}


RESHAPES: tuple[Reshape, ...] = (
    as_parts,
    null_content,
    string_arguments,
    absent_content,
    empty_calls,
    null_calls,
    as_two_parts,
    reasoning_alias,
    null_reasoning,
    unnamed_result,
)


def reshaped(case: Case, reshape: Reshape, role: str | None = None) -> Case:
    """The case with every message, or those of one role, in another shape."""
    messages = [reshape(message) if role in (None, message["role"]) else message for message in case.messages]
    if isinstance(case.continue_final_message, str):
        messages[-1] = case.messages[-1]
    return case.replace(messages=messages)
