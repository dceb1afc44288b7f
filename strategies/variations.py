"""Cases that differ from a given one by a few edits, so that most of what made it interesting stays."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from hypothesis import strategies as st

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, Message, arguments_of, calls_of, function_of
from chatfuzz.data.fields import (
    MESSAGE_KINDS,
    NAME_KINDS,
    Field,
    fields_of,
    rewrite,
    with_arguments,
)
from chatfuzz.data.shapes import WAYS
from chatfuzz.data.situations import INSTRUCTIONS, answered_calls
from chatfuzz.strategies.text import Text
from chatfuzz.strategies.values import FLOATS, INTEGERS, ODD_KEYS

_SPOKEN = MESSAGE_KINDS | {"reasoning", "document", "document_title"}
_LONGEST = 20_000
_SCALARS: st.SearchStrategy[Json] = st.sampled_from((None, True, False, [], {}, *INTEGERS, *FLOATS))
_COIN = st.booleans()


@dataclass(frozen=True, eq=False)
class Edits:
    """What edits are made of."""

    contract: Contract
    cases: st.SearchStrategy[Case]
    """Those to vary, and to borrow from."""
    text: Text
    words: Sequence[str] = ()
    """Strings that the code under test looks for."""
    sizes: Sequence[int] = ()
    """Numbers that it may take for limits."""
    arguments: Mapping[str, Sequence[Json]] | None = field(default=None, repr=False)
    """Valid ones, by `tool_key`. With these, tools are left as they are, and calls get no others."""

    def piece(self, draw: st.DrawFn) -> str:
        return _one_of(draw, self.words) if self.words and _heads(draw) else draw(self.text)


def variations(edits: Edits) -> st.SearchStrategy[Case]:
    """One of the cases after one to four edits. Shrinks towards the first, with a piece put into one text."""
    return _varied(edits)


def tool_key(tool: Json) -> str:
    return json.dumps(function_of(tool))


@st.composite
def _varied(draw: st.DrawFn, edits: Edits) -> Case:
    case = draw(edits.cases)
    moves = _FREE if edits.arguments is None else _VALID
    for _ in range(_one_of(draw, (1, 2, 2, 3, 4))):
        case = _one_of(draw, moves)(draw, edits, case)
    return case if edits.arguments is None else _with_fresh_arguments(draw, edits.arguments, case)


def _heads(draw: st.DrawFn) -> bool:
    return draw(_COIN)


def _one_of(draw: st.DrawFn, options: Sequence[Json]) -> Json:
    return options[draw(st.sampled_from(range(len(options))))]


def _edit_text(draw: st.DrawFn, edits: Edits, case: Case) -> Case:
    """One field, or each field that has the same text."""
    fields = [
        f
        for f in fields_of(case)
        if f.text and (f.kind in _SPOKEN or (edits.arguments is None and f.kind not in NAME_KINDS))
    ]
    if not fields:
        return case
    chosen, everywhere = _one_of(draw, fields), _heads(draw)
    text = _other_text(draw, edits, chosen.text)

    def visit(one: Field) -> str:
        same = one == chosen or (everywhere and one.text == chosen.text and one in fields)
        return text if same else one.text

    return rewrite(case, visit) if text else case


def _other_text(draw: st.DrawFn, edits: Edits, text: str) -> str:
    way = _one_of(draw, ("inside", "start", "start", "end", "end", "whole", "cut", "size", "borrowed"))
    if way == "size":
        size = max(
            _one_of(draw, [n for n in edits.sizes if n < _LONGEST] or [500]) + _one_of(draw, (1, 0, -1)), 1
        )
        return (text * (size // len(text) + 1))[:size]
    if way == "borrowed":
        others = [f.text for f in fields_of(draw(edits.cases)) if f.kind in _SPOKEN and f.text]
        return str(_one_of(draw, others or [text]))
    at = {"start": 0, "end": len(text)}.get(way)
    at = _one_of(draw, range(len(text))) if at is None else at
    if way == "cut":
        return text[at:] if _heads(draw) else text[:at]
    piece, joint = edits.piece(draw), _one_of(draw, ("", "", " ", "\n"))
    return piece if way == "whole" else joint.join(filter(None, (text[:at], piece, text[at:])))


def _edit_value(draw: st.DrawFn, edits: Edits, case: Case) -> Case:
    """The arguments of a call, or a result as JSON."""
    places = [n for n, m in enumerate(case.messages) if calls_of(m) or m["role"] == "tool"]
    if not places:
        return _edit_text(draw, edits, case)
    index = _one_of(draw, places)
    message = case.messages[index]
    if calls := list(calls_of(message)):
        place = _one_of(draw, range(len(calls)))
        if isinstance(arguments := arguments_of(calls[place]), dict):
            calls[place] = _with_value(calls[place], _other_value(draw, edits, arguments, top=True))
        message = message | {"tool_calls": calls}
    else:
        value: Json = {}
        with suppress(ValueError, TypeError, RecursionError):
            value = json.loads(message["content"])
        message = message | {"content": json.dumps(_other_value(draw, edits, value), ensure_ascii=False)}
    return case.replace(messages=[*case.messages[:index], message, *case.messages[index + 1 :]])


def _other_value(draw: st.DrawFn, edits: Edits, value: Json, *, top: bool = False) -> Json:
    def fresh() -> Json:
        if _heads(draw):
            return edits.piece(draw)
        return (
            _one_of(draw, edits.sizes) + _one_of(draw, (1, 0, -1))
            if edits.sizes and _heads(draw)
            else draw(_SCALARS)
        )

    def key() -> str:
        words = [word for word in edits.words if len(word) <= 64 and word.isidentifier()]
        return str(_one_of(draw, words if words and _one_of(draw, (True, True, False)) else ODD_KEYS))

    if isinstance(value, dict) and (top or _one_of(draw, (True, True, True, False))):
        if value and _heads(draw):
            name = _one_of(draw, list(value))
            return value | {name: _other_value(draw, edits, value[name])}
        return value | {key(): fresh()}
    if isinstance(value, list) and value and _heads(draw):
        at = _one_of(draw, range(len(value)))
        return [*value[:at], _other_value(draw, edits, value[at]), *value[at + _heads(draw) :]]
    way = _one_of(draw, ("fresh", "fresh", "list", "object", "text"))
    if way == "text" and isinstance(value, str) and value:
        return _other_text(draw, edits, value)
    return [value] if way == "list" else {key(): value} if way == "object" else fresh()


def _with_value(call: Json, arguments: Json) -> Json:
    """In the wire shape that the call had."""
    spelt = isinstance(function_of(call).get("arguments"), str)
    return with_arguments(call, json.dumps(arguments, ensure_ascii=False) if spelt else arguments)


def _with_fresh_arguments(draw: st.DrawFn, valid: Mapping[str, Sequence[Json]], case: Case) -> Case:
    options = {function_of(tool).get("name"): valid.get(tool_key(tool)) for tool in case.tools or ()}

    def fresh(call: Json) -> Json:
        known = options.get(function_of(call)["name"])
        return _with_value(call, _one_of(draw, known)) if known else call

    # The latest calls are enough, and a draw for each of hundreds would be too large for Hypothesis.
    calling = [n for n, message in enumerate(case.messages) if calls_of(message)][-4:]
    return case.replace(
        messages=[
            m | {"tool_calls": [*map(fresh, calls_of(m))]} if n in calling else m
            for n, m in enumerate(case.messages)
        ]
    )


def _exchanges(case: Case) -> tuple[list[Message], list[list[Message]]]:
    """The opening instructions, and each question with all that follows it."""
    opening: list[Message] = []
    exchanges: list[list[Message]] = []
    for message in case.messages:
        if not exchanges and message["role"] in INSTRUCTIONS:
            opening.append(message)
        elif not exchanges or message["role"] == "user":
            exchanges.append([message])
        else:
            exchanges[-1].append(message)
    return opening, exchanges


def _edit_history(draw: st.DrawFn, edits: Edits, case: Case) -> Case:
    """Take an exchange out, say it twice, or put in one of another case, with the tools that that has."""
    opening, exchanges = _exchanges(case)
    if not exchanges:
        return case
    at, way = _one_of(draw, range(len(exchanges))), _one_of(draw, ("borrowed", "twice", "out", "opening"))
    other = case if way in ("twice", "out") else draw(edits.cases)
    their_opening, theirs = _exchanges(other)
    if way == "opening":
        opening = [] if their_opening == opening else their_opening
    elif way == "out":
        del exchanges[at : min(at + 1, len(exchanges) - 1)]
    elif theirs:
        new = exchanges[at] if way == "twice" else _one_of(draw, theirs)
        answered = new[-1]["role"] == "assistant" and not calls_of(new[-1])
        exchanges.insert(at, new if answered else [*new, build.message("assistant", draw(edits.text))])
        names = [function_of(tool).get("name") for tool in case.tools or ()]
        more = [tool for tool in other.tools or () if function_of(tool).get("name") not in names]
        case = case.replace(tools=[*(case.tools or ()), *more] or case.tools)
    messages = [*opening, *(message for exchange in exchanges for message in exchange)]
    return case.replace(messages=_with_distinct_ids(messages, edits.contract))


def _with_distinct_ids(messages: list[Message], contract: Contract) -> list[Message]:
    ids = [call.get("id") for message in messages for call in calls_of(message)]
    if contract.tools.call_id != "name_and_index" and len(set(ids)) == len(ids):
        return messages
    numbers, pairs, renamed = count(1), answered_calls(messages), list(messages)
    for index, message in enumerate(messages):
        if calls := calls_of(message):
            made = (
                build.call_id(contract.tools.call_id, function_of(c)["name"], next(numbers)) for c in calls
            )
            renamed[index] = message | {
                "tool_calls": [c | {"id": id} for c, id in zip(calls, made, strict=True)]
            }
        elif index in pairs:
            caller, place = pairs[index]
            renamed[index] = message | {"tool_call_id": renamed[caller]["tool_calls"][place]["id"]}
    return renamed


def _edit_ending(draw: st.DrawFn, edits: Edits, case: Case) -> Case:
    """An earlier state of the conversation, or the next one."""
    messages = case.messages[: len(case.messages) - _one_of(draw, range(len(case.messages)))]
    if messages[-1]["role"] != "assistant" and _heads(draw):
        messages = [*messages, build.message("assistant", draw(edits.text))]
    last = messages[-1]
    if last["role"] != "assistant":
        return case.replace(messages=messages).in_mode("answer")
    continued = last.get("content") and not calls_of(last) and _heads(draw)
    return case.replace(messages=messages).in_mode("prefill" if continued else "closed")


def _edit_setting(draw: st.DrawFn, edits: Edits, case: Case) -> Case:
    """The tools, documents or template arguments of another case, or another wire shape."""
    name = _one_of(draw, ("chat_template_kwargs", "tools", "documents", "shape"))
    if name == "shape":
        shape, way = _one_of(draw, WAYS)
        changed: Case = shape.made(case, way, None)
        return changed
    return case.replace(**{name: getattr(draw(edits.cases), name)})


_Move = Callable[[st.DrawFn, Edits, Case], Case]
_VALID: tuple[_Move, ...] = (_edit_text, _edit_text, _edit_text, _edit_history, _edit_ending)
_FREE: tuple[_Move, ...] = (*_VALID, _edit_value, _edit_value, _edit_setting)
