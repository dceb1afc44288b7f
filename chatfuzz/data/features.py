"""What is special about a case, in words that no template's or user's text can change.

A finding's id holds the features that its reduced case still needs, so renaming one changes stored ids.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

import regex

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
from chatfuzz.data.shapes import SHAPES, is_plain
from chatfuzz.data.situations import answered_calls, situations

_OF_MESSAGES = [shape for shape in SHAPES.values() if shape.feature and not shape.of_request]
LONG_TEXT = 24
LONG_HISTORY = 8
MANY = 2

SCHEMA_WORDS = frozenset(
    [
        "type",
        "description",
        "items",
        "properties",
        "required",
        "enum",
        "default",
        "name",
        "title",
        "nullable",
        "keys",
        "values",
    ]
)

_TEXT: dict[str, re.Pattern[str] | regex.Pattern[str]] = {
    "space": re.compile(r"\S \S"),
    "punctuation": re.compile(r"[!#$%()*+,./:;=?@\[\]^`{|}~-]"),
    "newline": re.compile(r"[\n\r]"),
    "space_run": re.compile(r"\t|  "),
    "edge_space": re.compile(r"\A\s|\s\Z"),
    "quote": re.compile(r'["\\]'),
    "markup": re.compile(r"[<>&']"),
    "non_ascii": regex.compile(r"(?![\x00-\x7f])[\p{L}\p{N}]"),
    "symbol": regex.compile(r"(?![\x00-\x7f])[\p{P}\p{S}]"),
    "combining": regex.compile(r"\p{M}"),
    "invisible": regex.compile(r"(?![\x00-\x7f])[\p{Z}\p{C}]"),
    "control": re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"),
}
CHARACTER_CLASSES = frozenset({"non_ascii", "symbol", "combining", "invisible", "control"})

# From the most ordinary to the most exotic. The reducer trades a later feature for any earlier ones.
ORDER: tuple[str, ...] = (
    *("flag_off", "answer", "follow_up", "system", "tools", "calls", "results", "prefill"),
    *("reasoning", "reasoning_prefill", "text_beside_call", "second_round", "several_tools", "parallel"),
    *("thinking_on", "thinking_off", "documents", "media", "several_media", "answer_after_assistant"),
    *("several_arguments", "no_arguments", "number", "float", "boolean", "null", "array", "object"),
    *("several_parameters", "typed", "optional", "enum", "default", "nested", "type_list", "any_of"),
    *("no_description", "untyped", "no_required", "no_parameters", "schema_extra", "schema_word"),
    *("bare_function", "empty_tools", "no_call_id", "unnamed_result", "results_reordered"),
    *("late_system", "second_system", "consecutive_user", "consecutive_assistant", "user_after_result"),
    *("unanswered_call", "assistant_first", "system_only", "developer"),
    *("repeated", "empty", *_TEXT, "switch", "option", "extra_key"),
    *(shape.feature for shape in _OF_MESSAGES if shape.feature),
    *("many_tools", "many_calls", "long_history", "long_text", "large", "unknown_role", "conflicting_modes"),
)
_RANK = {name: rank for rank, name in enumerate(ORDER)}
_EVERYDAY = frozenset(
    {*ORDER[: _RANK["documents"]], *ORDER[_RANK["several_arguments"] : _RANK["type_list"]]}
    | {"space", "punctuation", "newline", "edge_space", "quote", "markup", "non_ascii", "long_text"}
)
_MESSAGE_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id", "name", *REASONING_FIELDS})
_NODE_KEYS = frozenset(
    {"type", "description", "properties", "required", "items", "enum", "default", "anyOf", "oneOf"}
)


def weight(features: frozenset[str]) -> int:
    """Orders sets of features by their most exotic members."""
    return sum(1 << _RANK[name] for name in features)


def rarity(features: Iterable[str]) -> int:
    """The same for a finding's features, which a stored file may spell in any way."""
    return weight(frozenset(features).intersection(ORDER))


def is_ordinary(features: Iterable[str]) -> bool:
    """Whether everyday requests have them: chat, tools, reasoning and plain text."""
    return _EVERYDAY.issuperset(features)


def features_of(case: Case, switches: Sequence[str] = ()) -> frozenset[str]:
    texts: list[str] = []
    found = {*_request(case), *_history(case.messages, texts)}
    for tool in case.tools or ():
        found.update(_tool(tool, texts))
    for document in case.documents or ():
        texts.extend(value for value in document.values() if isinstance(value, str))
    for text in texts:
        if len(text) <= LONG_TEXT and text.isalnum() and text.isascii() and text not in switches:
            continue
        if any(switch in text for switch in switches):
            found.add("switch")
            for switch in sorted(switches, key=len, reverse=True):
                text = text.replace(switch, "x")
        if len(text) > LONG_TEXT:
            found.add("long_text")
        found.update(name for name, pattern in _TEXT.items() if name not in found and pattern.search(text))
    return frozenset(found)


def _request(case: Case) -> Iterator[str]:
    if case.continue_final_message:
        yield "prefill"
        if case.continue_final_message in REASONING_FIELDS:
            yield "reasoning_prefill"
        if case.add_generation_prompt:
            yield "conflicting_modes"
    elif case.add_generation_prompt == (case.messages[-1]["role"] == "assistant"):
        yield "answer_after_assistant" if case.add_generation_prompt else "flag_off"
    results = next((n for n, m in enumerate(reversed(case.messages)) if m["role"] != "tool"), None)
    if (
        case.add_generation_prompt
        and results is not None
        and len(calls_of(case.messages[-1 - results])) > results
    ):
        yield "unanswered_call"
    if case.tools is not None:
        yield "tools" if case.tools else "empty_tools"
        yield from _count(len(case.tools), "several_tools", "many_tools")
    if case.documents is not None:
        yield "documents"
    for name, value in case.chat_template_kwargs.items():
        if isinstance(value, bool) and is_thinking_switch(name):
            yield "thinking_on" if value else "thinking_off"
        else:
            yield "option"


def is_thinking_switch(name: str) -> bool:
    return re.fullmatch(r"(enable_|use_)?(thinking|think|reasoning)(_mode|_enabled)?", name) is not None


def _count(count: int, several: str, many: str) -> Iterator[str]:
    if count > 1:
        yield several
    if count > MANY:
        yield many


def _history(messages: list[Message], texts: list[str]) -> Iterator[str]:
    yield from (situation for _, situation in situations(messages))
    if len(messages) > LONG_HISTORY:
        yield "long_history"
    places = list(answered_calls(messages).values())
    if places != sorted(places):
        yield "results_reordered"
    seen = set()
    answered = False
    rounds = 0
    for message in messages:
        role, text, calls = message["role"], text_of(message), calls_of(message)
        texts.append(text if text.strip() else "")
        if text and (role, text) in seen:
            yield "repeated"
        seen.add((role, text))
        if role == "user" and answered:
            yield "follow_up"
        elif role == "assistant":
            answered = True
            yield "answer"
        elif role == "tool":
            yield "results"
            if not message.get("name"):
                yield "unnamed_result"
        elif role not in ("user", "system", "developer"):
            yield "unknown_role"
        yield from _content(message, text, bool(calls))
        for name in REASONING_FIELDS:
            if isinstance(reasoning := message.get(name), str):
                texts.append(reasoning if reasoning.strip() else "")
                yield "reasoning"
                if not reasoning.strip():
                    yield "empty"
        if calls:
            rounds += 1
            yield "calls"
            yield from _count(len(calls), "parallel", "many_calls")
            for call in calls:
                yield from _call(call, texts)
        if not is_plain(message):
            yield from (shape.feature for shape in _OF_MESSAGES if shape.feature and shape.is_in(message))
        if not _MESSAGE_KEYS.issuperset(message) or ("name" in message and role != "tool"):
            yield "extra_key"
    if rounds > 1:
        yield "second_round"


def _content(message: Message, text: str, calling: bool) -> Iterator[str]:
    content = message.get("content")
    media = 0
    if isinstance(content, list):
        media = sum(part.get("type", "text") != "text" for part in content)
        if media:
            yield from ("media", "several_media")[:media]
    if calling:
        if text:
            yield "text_beside_call"
    elif not text.strip() and not media:
        yield "empty"


def _call(call: Json, texts: list[str]) -> Iterator[str]:
    function = function_of(call)
    if function is call:
        yield "bare_function"
    if not call.get("id"):
        yield "no_call_id"
    texts.append(function["name"].replace("_", ""))
    arguments = arguments_of(call)
    if not isinstance(arguments, dict) or not arguments:
        yield "no_arguments"
        return
    if len(arguments) > 1:
        yield "several_arguments"
    yield from _members(arguments, texts)


def _members(members: dict[str, Json], texts: list[str]) -> Iterator[str]:
    for key, value in members.items():
        yield from _key(key, texts)
        yield from _value(value, texts)


def _key(key: str, texts: list[str]) -> Iterator[str]:
    texts.append(key.replace("_", ""))
    if key in SCHEMA_WORDS:
        yield "schema_word"


def _value(value: Json, texts: list[str]) -> Iterator[str]:
    if isinstance(value, str):
        texts.append(value)
        if not value:
            yield "empty"
    elif isinstance(value, dict):
        yield "object"
        yield from _members(value, texts)
    elif isinstance(value, list):
        yield "array"
        for item in value:
            yield from _value(item, texts)
    else:
        yield {bool: "boolean", int: "number", float: "float"}.get(type(value), "null")


def _tool(tool: Json, texts: list[str]) -> Iterator[str]:
    function = function_of(tool)
    if function is tool:
        yield "bare_function"
    if not function.keys() <= {"name", "description", "parameters"}:
        yield "schema_extra"
    texts.append(str(function.get("name", "")).replace("_", ""))
    yield from _described(function, texts)
    parameters = function.get("parameters")
    if not isinstance(parameters, dict) or not parameters.get("properties"):
        yield "no_parameters"
    else:
        yield from _properties(parameters, texts)
    if isinstance(parameters, dict) and not parameters.keys() <= {"type", "properties", "required"}:
        yield "schema_extra"


def _described(node: Json, texts: list[str]) -> Iterator[str]:
    if isinstance(description := node.get("description"), str) and description:
        texts.append(description)
    else:
        yield "no_description"


def _properties(node: Json, texts: list[str]) -> Iterator[str]:
    properties = node["properties"]
    if not isinstance(properties, dict):
        return
    if len(properties) > 1:
        yield "several_parameters"
    if not isinstance(node.get("required"), list):
        yield "no_required"
    elif any(name not in node["required"] for name in properties):
        yield "optional"
    for name, child in properties.items():
        yield from _key(name, texts)
        if isinstance(child, dict):
            yield from _described(child, texts)
            yield from _node(child, texts)


def _node(node: Json, texts: list[str]) -> Iterator[str]:
    kind = node.get("type")
    if isinstance(kind, list):
        yield "type_list"
    elif kind is None and "anyOf" not in node and "oneOf" not in node:
        yield "untyped"
    elif kind not in ("string", None):
        yield "typed"
    if not _NODE_KEYS.issuperset(node):
        yield "schema_extra"
    for key in ("enum", "default"):
        if key in node:
            yield key
            values = node[key] if isinstance(node[key], list) else [node[key]]
            texts.extend(value for value in values if isinstance(value, str))
    if node.get("properties"):
        yield "nested"
        yield from _properties(node, texts)
    if isinstance(node.get("items"), dict):
        yield "nested"
        yield from _node(node["items"], texts)
    if isinstance(options := node.get("anyOf") or node.get("oneOf"), list):
        yield "any_of"
        for option in options:
            if isinstance(option, dict):
                yield from _node(option, texts)
