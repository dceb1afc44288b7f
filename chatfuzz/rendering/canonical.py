"""The wire shape that a template is written for. Other shapes of a request must mean the same."""

from __future__ import annotations

import json

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Shape
from chatfuzz.data.case import (
    REASONING_FIELDS,
    Case,
    Json,
    Message,
    arguments_of,
    function_of,
    reasoning_field_of,
)
from chatfuzz.data.fields import with_arguments, without


def canonical(
    case: Case, contract: Contract, keep: Shape | None = None
) -> tuple[Case, dict[Shape, int | None]]:
    """The case in the contract's own shapes, apart from `keep`; and the other shapes, each with a message."""
    shapes: dict[Shape, int | None] = {}
    changes: dict[str, Json] = {}
    messages = []
    for index, message in enumerate(case.messages):
        for convert in (_content, _calls, _reasoning):
            converted = convert(message, contract)
            if converted and converted[0] != keep:
                shapes.setdefault(converted[0], index)
                message = converted[1]
        messages.append(message)
    if case.tools == [] and keep != "empty_tools":
        shapes["empty_tools"] = None
        changes["tools"] = None
    if not shapes:
        return case, shapes
    if isinstance(case.continue_final_message, str) and case.continue_final_message not in messages[-1]:
        changes["continue_final_message"] = contract.reasoning.field
    return case.replace(messages=messages, **changes), shapes


def _content(message: Message, contract: Contract) -> tuple[Shape, Message] | None:
    content = message.get("content")
    wants_parts = message["role"] in contract.content.parts_for
    if isinstance(content, list):
        if wants_parts or any(part.get("type", "text") != "text" for part in content):
            return None
        text = "\n".join(part.get("text") or "" for part in content)
        converted = {**message, "content": text}
        return "parts", (_content(converted, contract) or (None, converted))[1]
    if content:
        return (
            ("string", {**message, "content": [{"type": "text", "text": content}]}) if wants_parts else None
        )
    shape: Shape = "empty" if content == "" else "null" if "content" in message else "absent"
    wanted = contract.tools.no_text if message.get("tool_calls") else "empty"
    if wants_parts and wanted == "empty":
        return "string" if shape == "empty" else shape, {**message, "content": [{"type": "text", "text": ""}]}
    if shape == wanted:
        return None
    if wanted == "absent":
        return shape, without(message, "content")
    return shape, {**message, "content": "" if wanted == "empty" else None}


def _calls(message: Message, contract: Contract) -> tuple[Shape, Message] | None:
    if "tool_calls" not in message:
        return None
    if not message["tool_calls"]:
        return "empty_calls", without(message, "tool_calls")
    as_string = contract.tools.arguments == "string"
    calls = []
    changed = False
    for call in message["tool_calls"]:
        function = function_of(call)
        given = function.get("arguments")
        if not isinstance(given, str if as_string else dict) and isinstance(
            value := arguments_of(call), dict
        ):
            arguments = json.dumps(value, ensure_ascii=False) if as_string else value
            call = with_arguments(call, arguments)
            changed = True
        calls.append(call)
    return ("arguments", {**message, "tool_calls": calls}) if changed else None


def _reasoning(message: Message, contract: Contract) -> tuple[Shape, Message] | None:
    wanted = contract.reasoning.field
    if wanted is None or len(message) <= 2 or isinstance(message.get(wanted), str):
        return None
    if given := reasoning_field_of(message):
        return "reasoning_alias", {**without(message, given), wanted: message[given]}
    nulls = [name for name in REASONING_FIELDS if name in message]
    return ("null", without(message, *nulls)) if nulls else None
