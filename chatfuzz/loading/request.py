"""Check a request's structure. Requests are private, so a message names a place and never quotes it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from chatfuzz.data.case import REASONING_FIELDS, Case, function_of
from chatfuzz.data.errors import CaseError

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 200_000
MAX_MESSAGES = 10_000
MAX_DEPTH = 64

RESERVED_KWARGS = frozenset(
    {
        *("self", "conversation", "conversations", "messages", "tools", "documents", "chat_template"),
        *("add_generation_prompt", "continue_final_message", "tokenize", "sanitize_control_tokens"),
        *("padding", "truncation", "max_length", "return_tensors", "return_dict"),
        *("return_assistant_tokens_mask", "tokenizer_kwargs"),
    }
)
"""`apply_chat_template`'s own parameters."""

_KINDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false", type(None): "null"}
_NULL = type(None)
_FIELDS: dict[str, tuple[type, ...]] = {
    "messages": (list,),
    "tools": (list, _NULL),
    "documents": (list, _NULL),
    "add_generation_prompt": (bool, _NULL),
    "continue_final_message": (bool, str, _NULL),
    "chat_template_kwargs": (dict, _NULL),
}


_FOREIGN = {
    "functions": 'Give them as "tools", and each "function_call" as "tool_calls"',
    **dict.fromkeys(
        ("system", "system_prompt", "system_instruction", "systemInstruction", "instructions", "preamble"),
        'Put it first in "messages", with the role "system"',
    ),
    **dict.fromkeys(("prompt", "completion", "history", "chat_history"), 'Put it into "messages"'),
    "chat_template": "Give the template with --template",
}
"""Keys under which other APIs put a part of the prompt, each with its remedy."""


class _Malformed(Exception):
    pass


def parse_case(obj: Any, where: str) -> Case:
    """A request, a bare list of messages, or a record that holds a request. `where` starts each error."""
    return Case.from_dict(parse_request(obj, where))


def parse_request(obj: Any, where: str) -> dict[str, Any]:
    """Each key that shapes the prompt, with None where the request does not set it."""
    try:
        request = _request_in(obj)
        if not _is_plain(request):
            _check_shape(request)
            _check_values(request)
    except _Malformed as error:
        raise CaseError(f"{where}: {error}") from None
    return request


def _request_in(obj: Any) -> dict[str, Any]:
    # Findings and regressions keep the request under "case", and OpenAI batch files under "body".
    if isinstance(obj, dict) and "messages" not in obj:
        obj = obj.get("case", obj.get("body", obj))
    if isinstance(obj, list):
        obj = {"messages": obj}
    _expect(obj, "the request", dict)
    # OpenAI's client merges this into the request that it sends.
    extra = obj.get("extra_body")
    _expect(extra, "extra_body", dict, _NULL)
    merged = obj | (extra or {})
    if "messages" not in merged:
        raise _Malformed(
            'the request has no "messages". Write {"messages": [{"role": ..., "content": ...}]}.'
        )
    for key in merged.keys() - _FIELDS.keys():
        _check_ignored(key, merged)
    return {name: merged.get(name) for name in _FIELDS}


def _check_ignored(key: object, request: dict[str, Any]) -> None:
    """A log may hold any other key. One that is meant for the model must not vanish without a word."""
    if not isinstance(key, str) or not (value := request[key]):
        return
    if key in _FOREIGN:
        # Some data sets repeat a message in a column of its own.
        if json.dumps(value, default=str)[1:-1] not in json.dumps(request["messages"], default=str):
            raise _Malformed(f'the request has "{key}", which no template is given. {_FOREIGN[key]}.')
    elif (meant := _misspelt(key)) and not request.get(meant):
        raise _Malformed(f'the request has "{key}", which nothing reads. Did you mean "{meant}"?')


@lru_cache(maxsize=256)
def _misspelt(key: str) -> str | None:
    return next(iter(get_close_matches(key.lower(), _FIELDS, n=1, cutoff=0.88)), None)


def _is_plain(request: dict[str, Any]) -> bool:
    """Roles and texts alone, well within the limits, as nearly every row of a data set is."""
    messages, flag = request["messages"], request["add_generation_prompt"]
    given = sum(value is not None for value in request.values())
    if given != 1 + isinstance(flag, bool) or not isinstance(messages, list):
        return False
    try:
        text = "".join([message["role"] + message["content"] for message in messages]).encode()
    except (TypeError, KeyError, UnicodeEncodeError):
        return False
    small = 0 < len(messages) <= MAX_MESSAGES and len(text) < MAX_CHARACTERS // 2
    return small and sum(map(len, messages)) == 2 * len(messages)


def _check_shape(request: dict[str, Any]) -> None:
    for name, kinds in _FIELDS.items():
        _expect(request[name], name, *kinds)
    if not request["messages"]:
        raise _Malformed("messages is empty. Give at least one message.")
    if len(request["messages"]) > MAX_MESSAGES:
        raise _too_large(f"{MAX_MESSAGES:,} messages")
    for place, message in _objects(request["messages"], "messages"):
        _check_message(message, place)
    for place, tool in _objects(request["tools"], "tools"):
        if "function" in tool:
            _check_function(tool, place)
    for _ in _objects(request["documents"], "documents"):
        pass
    if reserved := RESERVED_KWARGS.intersection(request["chat_template_kwargs"] or ()):
        raise _Malformed(
            f"chat_template_kwargs sets {min(reserved)}, which is a parameter of apply_chat_template and "
            "no template variable. Remove it there."
        )


def _check_message(message: dict[str, Any], place: str) -> None:
    _expect(message.get("role"), f"{place}.role", str)
    for name in ("name", "tool_call_id", *REASONING_FIELDS):
        _expect(message.get(name), f"{place}.{name}", str, _NULL)
    content = message.get("content")
    _expect(content, f"{place}.content", str, list, _NULL)
    if isinstance(content, list):
        for at, part in _objects(content, f"{place}.content"):
            _expect(part.get("type"), f"{at}.type", str)
            _expect(part.get("text"), f"{at}.text", *((str,) if part["type"] == "text" else (str, _NULL)))
    _expect(message.get("tool_calls"), f"{place}.tool_calls", list, _NULL)
    for at, call in _objects(message.get("tool_calls"), f"{place}.tool_calls"):
        _expect(call.get("id"), f"{at}.id", str, _NULL)
        _check_function(call, at)


def _check_function(entry: dict[str, Any], place: str) -> None:
    function = function_of(entry)
    place = place if function is entry else f"{place}.function"
    _expect(function, place, dict)
    _expect(function.get("name"), f"{place}.name", str)
    _expect(function.get("description"), f"{place}.description", str, _NULL)
    _expect(function.get("parameters"), f"{place}.parameters", dict, _NULL)


def _objects(entries: list[Any] | None, place: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if len(entries or ()) > MAX_VALUES:
        raise _too_large(f"{MAX_VALUES:,} values")
    for index, entry in enumerate(entries or ()):
        _expect(entry, f"{place}[{index}]", dict)
        yield f"{place}[{index}]", entry


def _expect(value: Any, place: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        found = "missing or null" if value is None else _KINDS.get(type(value), "a number")
        raise _Malformed(f"{place} is {found}. Make it {' or '.join(_KINDS[kind] for kind in kinds)}.")


def _check_values(request: dict[str, Any]) -> None:
    characters = values = 0

    def visit(value: Any, place: str, depth: int) -> None:
        nonlocal characters, values
        values += 1
        if values > MAX_VALUES:
            raise _too_large(f"{MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise _Malformed(f"{place} is nested past the limit of {MAX_DEPTH} levels. Flatten it.")
        if isinstance(value, str):
            characters += len(value)
            if characters > MAX_CHARACTERS:
                raise _too_large(f"{MAX_CHARACTERS:,} characters")
            try:
                value.encode()
            except UnicodeEncodeError:
                raise _Malformed(
                    f"{place} holds half a surrogate pair, which no tokenizer takes. Mend the cut \\u escape."
                ) from None
        elif isinstance(value, list):
            for index, item in enumerate(value):
                visit(item, f"{place}[{index}]" if depth == 1 else place, depth + 1)
        elif isinstance(value, dict):
            for key, item in value.items():
                _expect(key, f"a key in {place}", str)
                visit(key, place, depth)
                visit(item, place, depth + 1)
        elif isinstance(value, float) and not math.isfinite(value):
            raise _Malformed(
                f"{place} holds NaN or an infinite number, which JSON lacks. Use null or a string."
            )
        elif not isinstance(value, int | float | None):
            raise _Malformed(
                f"{place} holds a {type(value).__name__}, which JSON lacks. Use plain JSON values."
            )

    for name, value in request.items():
        visit(value, name, 1)


def _too_large(limit: str) -> _Malformed:
    return _Malformed(f"the request is past the limit of {limit}. Shorten it, or leave out inline media.")
