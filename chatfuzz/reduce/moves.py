"""Simpler cases to try in place of a failing one, the boldest first."""

from __future__ import annotations

import json
from collections.abc import Iterator

from chatfuzz.contracts.schema import Reasoning
from chatfuzz.data import build
from chatfuzz.data.case import (
    REASONING_FIELDS,
    Case,
    Json,
    Message,
    arguments_of,
    calls_of,
    function_of,
    text_of,
)
from chatfuzz.data.fields import with_arguments, without
from chatfuzz.data.shapes import SHAPES, Usual
from chatfuzz.data.situations import INSTRUCTIONS, answered_calls

_STRING = {"type": "string", "description": "P1"}
_VALUES = ("V1", 1, 1.0, True, None)


def moves(case: Case, reasoning: Reasoning, *, retype: bool) -> Iterator[Case]:
    """With `retype`, a value may also be swapped for one of another type."""
    yield from deletions(case)
    yield from _request(case)
    yield from (shape.undone(case)[0] for shape in SHAPES.values())
    yield from _all_at_once(case)
    for index, message in enumerate(case.messages):
        for simpler in (*_message(message), *_in_field(message, reasoning)):
            yield _with(case, index, simpler)
        yield from _calls(case, index, retype)
    for number, tool in enumerate(case.tools or ()):
        for function in _function(function_of(tool)):
            yield case.replace(
                tools=_put(case.tools or [], number, {"type": "function", "function": function})
            )
    yield from _regular(case)


def _put(items: list[Json], index: int, item: Json) -> list[Json]:
    return [*items[:index], item, *items[index + 1 :]]


def _with(case: Case, index: int, message: Message) -> Case:
    return case.replace(messages=_put(case.messages, index, message))


def _runs(count: int) -> Iterator[tuple[int, int]]:
    """Stretches of a list to cut out: long ones first, and from the end."""
    sizes = [size for size in (2**n for n in range(count.bit_length(), 1, -1)) if size < count]
    for size in (*sizes, 3, 2, 1):
        for stop in range(count, size - 1, -(size if size > 3 else 1)):
            yield stop - size, stop


def _shorter(items: list[Json]) -> Iterator[list[Json]]:
    return (items[:start] + items[stop:] for start, stop in _runs(len(items)))


def _natural(case: Case) -> Case:
    return case.in_mode("closed" if case.messages[-1]["role"] == "assistant" else "answer")


def deletions(case: Case) -> Iterator[Case]:
    for messages in filter(None, _shorter(case.messages)):
        shorter = case.replace(messages=messages)
        if messages[-1] is not case.messages[-1]:
            yield _natural(shorter)
        yield shorter


def _request(case: Case) -> Iterator[Case]:
    for name in ("tools", "documents"):
        if (items := getattr(case, name)) is not None:
            yield case.replace(**{name: None})
            yield from (case.replace(**{name: fewer}) for fewer in _shorter(items) if fewer)
    for number, document in enumerate(case.documents or ()):
        for key in document.keys() - {"title", "text"}:
            yield case.replace(documents=_put(case.documents or [], number, without(document, key)))
    for name in case.chat_template_kwargs:
        yield case.replace(chat_template_kwargs=without(case.chat_template_kwargs, name))
        if case.chat_template_kwargs[name] is False:
            yield case.replace(chat_template_kwargs={**case.chat_template_kwargs, name: True})
    yield _natural(case)
    if case.continue_final_message:
        yield case.in_mode("prefill")


def _all_at_once(case: Case) -> Iterator[Case]:
    """A feature that stands in several places goes only when it goes from all of them."""

    def plain_calls(message: Message) -> Message:
        calls = [with_arguments(c, {"k1": "V1"}) for c in calls_of(message)]
        return {**message, "tool_calls": calls} if calls else message

    def filled(message: Message) -> Message:
        return message if calls_of(message) or text_of(message).strip() else {**message, "content": "X1"}

    def named(message: Message) -> Message:
        return {"name": "f1", **message} if message["role"] == "tool" else message

    for change in (plain_calls, filled, named):
        yield case.replace(messages=[change(message) for message in case.messages])
    if case.tools:
        yield case.replace(tools=[build.plain_tool(number + 1) for number in range(len(case.tools))])


def _message(message: Message) -> Iterator[Message]:
    content, role = message.get("content"), message["role"]
    yield from filter(None, (s.undo(message, Usual()) for s in SHAPES.values() if not s.of_request))
    kept = ("role", "content", "tool_calls", *(("tool_call_id", "name") if role == "tool" else ()))
    for key in message:
        if key not in kept:
            yield without(message, key)
    if isinstance(content, list):
        yield {**message, "content": text_of(message)}
        yield from ({**message, "content": fewer} for fewer in _shorter(content) if fewer)
        for number, part in enumerate(content):
            for key in part.keys() - {"type", "text"}:
                yield {**message, "content": _put(content, number, without(part, key))}
    elif content is None:
        yield {**message, "content": None}
    if calls_of(message) and content:
        yield {**message, "content": ""}
    elif not calls_of(message) and not text_of(message).strip():
        yield {**message, "content": "X1"}
        yield {**message, "content": ""}
    for name in REASONING_FIELDS:
        if isinstance(message.get(name), str) and not message[name].strip():
            yield {**message, name: "T1"}
    if role == "tool" and not message.get("name"):
        yield {**message, "name": "f1"}
    if role == "developer":
        yield {**message, "role": "system"}


def _in_field(message: Message, reasoning: Reasoning) -> Iterator[Message]:
    """Inline reasoning, moved to the field for it."""
    thought, closed, answer = text_of(message).partition(reasoning.close or "\0")
    if reasoning.field and closed and message["role"] == "assistant":
        yield {
            **message,
            "content": answer.strip() or "A1",
            reasoning.field: thought.removeprefix(reasoning.open).strip() or "T1",
        }


def _calls(case: Case, index: int, retype: bool) -> Iterator[Case]:
    message = case.messages[index]
    calls = calls_of(message)
    pairs = answered_calls(case.messages) if calls else {}
    for start, stop in _runs(len(calls)):
        left = calls[:start] + calls[stop:]
        new = (
            {**message, "tool_calls": left}
            if left
            else {**without(message, "tool_calls"), "content": text_of(message) or "A1"}
        )
        gone = {
            result for result, (caller, place) in pairs.items() if caller == index and start <= place < stop
        }
        shorter = case.replace(
            messages=[m for i, m in enumerate(_put(case.messages, index, new)) if i not in gone]
        )
        yield _natural(shorter)
        yield shorter
    for number, call in enumerate(calls):
        function, arguments = function_of(call), arguments_of(call)
        as_string = isinstance(function.get("arguments"), str)
        options = []
        for simpler in ({"k1": "V1"}, *(v for v in _value(arguments, retype) if v and isinstance(v, dict))):
            options.append(json.dumps(simpler, ensure_ascii=False) if as_string else simpler)
        changed = [with_arguments(call, option) for option in options]
        changed.append(
            build.call(function["name"], function.get("arguments", {}), call.get("id") or "call00001")
        )
        for new in changed:
            yield _with(case, index, {**message, "tool_calls": _put(calls, number, new)})


def _value(value: Json, retype: bool) -> Iterator[Json]:
    if isinstance(value, list):
        yield from value
        yield from _shorter(value)
        for index, item in enumerate(value[:8]):
            yield from (_put(value, index, simpler) for simpler in _member(item, retype))
    elif isinstance(value, dict):
        yield from value.values()
        yield from (dict(fewer) for fewer in _shorter(list(value.items())))
        for key in list(value)[:8]:
            yield from ({**value, key: simpler} for simpler in _member(value[key], retype))


def _member(value: Json, retype: bool) -> Iterator[Json]:
    if not isinstance(value, str) or not value:
        yield from (plain for plain in _VALUES if retype or plain == "V1" or type(plain) is type(value))
    yield from _value(value, retype)


def _function(function: Json) -> Iterator[Json]:
    plain = build.plain_tool()["function"]
    yield {**plain, "name": function.get("name", "f1")}
    yield function
    yield from (without(function, key) for key in function if key not in plain)
    if not function.get("description"):
        yield {**function, "description": "D1"}
    yield {**function, "parameters": plain["parameters"]}
    if isinstance(function.get("parameters"), dict):
        yield from (
            {**function, "parameters": simpler} for simpler in _node(function["parameters"], top=True)
        )


def _node(node: dict[str, Json], top: bool = False) -> Iterator[dict[str, Json]]:
    if not top:
        yield _STRING
        if not node.get("description"):
            yield {**node, "description": "P1"}
        yield {**node, "type": "string"}
    yield from (without(node, key) for key in node if not (top and key == "type"))
    for key in ("enum", "anyOf", "oneOf"):
        if isinstance(node.get(key), list):
            yield from ({**node, key: fewer} for fewer in _shorter(node[key]) if fewer)
    if isinstance(items := node.get("items"), dict):
        yield {"description": "P1", **items}
        yield from ({**node, "items": simpler} for simpler in _node(items))
    if isinstance(properties := node.get("properties"), dict):
        yield {**node, "required": list(properties)}
        for fewer in map(dict, _shorter(list(properties.items()))):
            required = node.get("required")
            kept = (
                {"required": [key for key in required if key in fewer]} if isinstance(required, list) else {}
            )
            yield {**node, "properties": fewer, **kept}
        for key, child in list(properties.items())[:8]:
            if isinstance(child, dict):
                if not top or child.get("properties"):
                    yield child
                yield from ({**node, "properties": {**properties, key: simpler}} for simpler in _node(child))


def _regular(case: Case) -> Iterator[Case]:
    """Moves towards the most ordinary history, so that one fault comes to one case from any start."""
    messages = case.messages
    opening = next((i for i, m in enumerate(messages) if m["role"] not in INSTRUCTIONS), len(messages))
    for message in messages if len(messages) <= 4 else ():
        if message["role"] != "user" and message.get("content"):
            yield _natural(case.replace(messages=[build.message("user", message["content"])]))
    if opening < len(messages) and messages[opening]["role"] == "assistant":
        yield case.replace(messages=[*messages[:opening], build.message("user", "U0"), *messages[opening:]])
    if 1 < opening < len(messages):
        yield case.replace(messages=[messages[opening], messages[1], *messages[opening + 1 :]])
        yield case.replace(messages=[messages[0], messages[opening], messages[1], *messages[opening + 1 :]])
    for index in range(1, len(messages)):
        if index > opening and messages[index]["role"] in INSTRUCTIONS:
            yield _natural(
                case.replace(messages=[messages[index], *messages[:index], *messages[index + 1 :]])
            )
        if messages[index]["role"] == messages[index - 1]["role"] in ("user", "assistant"):
            other = (
                build.message("assistant", "A0")
                if messages[index]["role"] == "user"
                else build.message("user", "U0")
            )
            yield case.replace(messages=[*messages[:index], other, *messages[index:]])
    results = sorted(answered_calls(messages).items())
    if (ordered := sorted(results, key=lambda pair: pair[1])) != results:
        places = {old: messages[new] for (old, _), (new, _) in zip(results, ordered, strict=True)}
        yield case.replace(messages=[places.get(index, message) for index, message in enumerate(messages)])
