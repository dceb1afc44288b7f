"""One walk over every piece of text in a case."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import NamedTuple

from chatfuzz.data.case import REASONING_FIELDS, Case, Json, Message, arguments_of, function_of
from chatfuzz.data.situations import ROLES, answered_calls

MESSAGE_KINDS = frozenset({"system", "developer", "user", "assistant", "result", "other"})
CALL_KINDS = frozenset({"call_name", "call_id", "argument_key", "argument"})
SCHEMA_KINDS = frozenset({"tool_name", "tool_description", "parameter", "parameter_description", "choice"})
NAME_KINDS = frozenset({"call_name", "call_id", "argument_key", "tool_name", "parameter"})


GROUPS = {
    **dict.fromkeys(SCHEMA_KINDS, "schema"),
    "argument_key": "argument",
    "call_name": "call",
    "call_id": "call",
    "developer": "system",
    "document_title": "document",
}
"""The kinds of field that a finding does not tell apart."""


class Field(NamedTuple):
    kind: str
    text: str
    message: int = -1
    """The index of its message; -1 for tools and documents."""
    group: int = 0
    """Which part, call, tool or document."""
    depth: int = 0
    """How far it is nested in arguments or a schema."""


Visit = Callable[[Field], str]


def fields_of(case: Case) -> list[Field]:
    found: list[Field] = []

    def collect(field: Field) -> str:
        found.append(field)
        return field.text

    rewrite(case, collect)
    return found


def rewrite(case: Case, visit: Visit) -> Case:
    """A case of the same shape with each text replaced. A result follows its call's new name and id.

    Tools and documents come first, so a conversation and its continuation are walked alike. The keys of an
    object are visited in sorted order, so numbering them keeps the order of a template that sorts.
    """
    tools = case.tools and [_tool(tool, number, visit) for number, tool in enumerate(case.tools)]
    documents = case.documents and [_document(d, number, visit) for number, d in enumerate(case.documents)]
    pairs = answered_calls(case.messages)
    messages: list[Message] = []
    for index, message in enumerate(case.messages):
        new = _message(message, index, visit)
        if index in pairs:
            caller, place = pairs[index]
            call = messages[caller]["tool_calls"][place]
            if new.get("name"):
                new["name"] = function_of(call)["name"]
            if new.get("tool_call_id") and call.get("id"):
                new["tool_call_id"] = call["id"]
        messages.append(new)
    return Case(
        messages,
        tools,
        documents,
        case.add_generation_prompt,
        case.continue_final_message,
        case.chat_template_kwargs,
    )


def kind_of(role: str) -> str:
    return "result" if role == "tool" else role if role in ROLES else "other"


def with_function(entry: Json, function: Json) -> Json:
    """A tool or a call with another function, wrapped as it was."""
    return {**entry, "function": function} if "function" in entry else function


def with_arguments(call: Json, arguments: Json) -> Json:
    return with_function(call, {**function_of(call), "arguments": arguments})


def without(mapping: dict[str, Json], *keys: str) -> dict[str, Json]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _message(message: Message, index: int, visit: Visit) -> Message:
    new = dict(message)
    for name in REASONING_FIELDS:
        if isinstance(message.get(name), str):
            new[name] = visit(Field("reasoning", message[name], index))
    kind, content = kind_of(message["role"]), message.get("content")
    if isinstance(content, str):
        new["content"] = visit(Field(kind, content, index))
    elif isinstance(content, list):
        new["content"] = [
            {**part, "text": visit(Field(kind, part["text"], index, n))}
            if isinstance(part.get("text"), str)
            else part
            for n, part in enumerate(content)
        ]
    if message.get("tool_calls"):
        new["tool_calls"] = [_call(call, index, n, visit) for n, call in enumerate(message["tool_calls"])]
    return new


def _call(call: Json, index: int, group: int, visit: Visit) -> Json:
    def value(node: Json, depth: int) -> Json:
        if isinstance(node, str):
            return visit(Field("argument", node, index, group, depth))
        if isinstance(node, list):
            return [value(item, depth + 1) for item in node]
        if isinstance(node, dict):
            keys = {k: visit(Field("argument_key", k, index, group, depth + 1)) for k in _sorted(node)}
            return {keys[key]: value(item, depth + 1) for key, item in node.items()}
        return node

    function = dict(function_of(call))
    function["name"] = visit(Field("call_name", function["name"], index, group))
    if function.get("arguments") is not None:
        parsed = arguments_of(call)
        arguments = value(parsed, -1)
        if not isinstance(function["arguments"], str) or parsed is function["arguments"]:
            function["arguments"] = arguments
        elif arguments != parsed:
            function["arguments"] = json.dumps(arguments, ensure_ascii=False)
    new = with_function(call, function)
    if isinstance(call.get("id"), str):
        new["id"] = visit(Field("call_id", call["id"], index, group))
    return new


def _sorted(keys: dict[str, Json]) -> list[str]:
    return sorted(keys, key=str.lower)


def _tool(tool: Json, group: int, visit: Visit) -> Json:
    def text(kind: str, value: Json, depth: int = 0) -> Json:
        return visit(Field(kind, value, -1, group, depth)) if isinstance(value, str) else value

    def schema(node: Json, depth: int) -> Json:
        if not isinstance(node, dict):
            return node
        new = dict(node)
        if depth >= 0 and "description" in node:
            new["description"] = text("parameter_description", node["description"], depth)
        if isinstance(properties := node.get("properties"), dict):
            keys = {key: text("parameter", key, depth + 1) for key in _sorted(properties)}
            new["properties"] = {keys[key]: schema(child, depth + 1) for key, child in properties.items()}
            if isinstance(node.get("required"), list):
                new["required"] = [keys.get(k, k) if isinstance(k, str) else k for k in node["required"]]
        if isinstance(node.get("enum"), list):
            new["enum"] = [text("choice", choice, depth) for choice in node["enum"]]
        if "items" in node:
            new["items"] = schema(node["items"], depth + 1)
        for key in ("anyOf", "oneOf"):
            if isinstance(node.get(key), list):
                new[key] = [schema(option, depth + 1) for option in node[key]]
        return new

    function = dict(function_of(tool))
    for key, kind in (("name", "tool_name"), ("description", "tool_description")):
        if key in function:
            function[key] = text(kind, function[key])
    if "parameters" in function:
        function["parameters"] = schema(function["parameters"], -1)
    return with_function(tool, function)


def _document(document: Json, group: int, visit: Visit) -> Json:
    kinds = {"title": "document_title", "text": "document"}
    return {
        key: visit(Field(kinds[key], value, -1, group)) if key in kinds and isinstance(value, str) else value
        for key, value in document.items()
    }
