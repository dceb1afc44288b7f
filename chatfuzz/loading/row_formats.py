"""The forms in which trainers keep a conversation, as requests. No message quotes a row."""

from __future__ import annotations

import json
from typing import Any, Literal

from chatfuzz.data.errors import CaseError
from chatfuzz.data.fields import without

Layout = Literal["request", "transcript", "plain text"]
"""A `request` may also be a transcript. `plain text` is a prompt and a completion that are strings."""

ROW_KEYS = frozenset({"messages", "case", "body", "conversations", "conversation", "prompt", "chosen"})
"""One of them tells a row from a message or a tool."""

_SPEAKERS = {
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "function"), "tool"),
}


def as_request(row: Any, where: str) -> tuple[Any, Layout]:
    """What is of no known form comes back as it is, for `parse_case` to refuse."""
    if isinstance(row, list) and _is_sharegpt(row):
        row = {"conversations": row}
    if not isinstance(row, dict):
        return row, "request"
    if row.get("messages") is None and row.get("chosen") and row.get("rejected"):
        raise CaseError(f'{where}: is a preference pair. Give "chosen" and "rejected" as rows of their own.')
    row = {key: _decoded(value) if key in _AS_TEXT else value for key, value in row.items()}
    key = next(
        (key for key in ("messages", "conversations", "conversation") if row.get(key) is not None), None
    )
    if key == "messages" and not _is_sharegpt(row[key]):
        return row, "request"
    if key is not None:
        turns = row[key]
        messages = list(map(_message, turns)) if isinstance(turns, list) else turns
        return _with_system(without(row, key) | {"messages": messages}), "transcript"
    prompt, completion = row.get("prompt"), row.get("completion")
    if isinstance(prompt, list) and "completion" not in row:
        return {"add_generation_prompt": True, **without(row, "prompt"), "messages": prompt}, "request"
    if isinstance(prompt, list | str) and isinstance(completion, list | str | None) and "completion" in row:
        messages = [*_turns(prompt, "user"), *_turns(completion or "", "assistant")]
        request = _with_system(without(row, "prompt", "completion") | {"messages": messages})
        return request, "plain text" if isinstance(prompt, str) else "transcript"
    if "completion" in row:
        raise CaseError(f'{where}: has a "completion", but its "prompt" is neither messages nor text.')
    return row, "request"


_AS_TEXT = ("messages", "conversations", "conversation", "tools", "chat_template_kwargs")
"""Tables with one schema for all rows often hold these as JSON text."""


def _decoded(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        return value


def _is_sharegpt(turns: Any) -> bool:
    first = turns[0] if isinstance(turns, list) and turns else None
    return isinstance(first, dict) and "from" in first and "role" not in first


def _message(turn: Any) -> Any:
    if not _is_sharegpt([turn]) or not isinstance(speaker := turn["from"], str):
        return turn
    role = _SPEAKERS.get(speaker.lower(), speaker.lower())
    message = {"role": role, "content": turn.get("value"), **without(turn, "from", "value")}
    calls = _decoded(turn.get("value")) if speaker == "function_call" else None
    if isinstance(calls, dict | list):
        functions = calls if isinstance(calls, list) else [calls]
        message |= {"content": "", "tool_calls": [{"type": "function", "function": f} for f in functions]}
    return message


def _turns(side: list[Any] | str, role: str) -> list[Any]:
    return [{"role": role, "content": side}] if isinstance(side, str) else side


def _with_system(request: dict[str, Any]) -> dict[str, Any]:
    """A `system` column comes first, unless the conversation has it already."""
    system, messages = request.get("system"), request["messages"]
    if not (system and isinstance(system, str) and isinstance(messages, list)):
        return request
    first = [{"role": "system", "content": system}]
    return without(request, "system") | {"messages": messages if messages[:1] == first else first + messages}
