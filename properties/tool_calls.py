"""Past tool calls are shown as the model made them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import cast

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Json, arguments_of, calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.properties.damage import damage_in
from chatfuzz.rendering.arguments import call_is_json, read_call
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of
from chatfuzz.rendering.twin import MARKER

_GLUED = re.compile(rf"{MARKER.pattern}\w|(?<!\\)\w{MARKER.pattern}")
_SPELLINGS = {
    Damage.ESCAPED_TWICE: "The arguments are JSON-encoded a second time.",
    Damage.MALFORMED: "The arguments begin as JSON, but are not valid JSON.",
    Damage.PYTHON_REPR: "The arguments are written as Python prints them (True, None, 'text'), not as JSON.",
}


def _need_calls(rendering: Rendering) -> None:
    require(rendering.contract.tools.supported, "the family has no tool support")
    need(any(map(calls_of, rendering.case.messages)), "the case has no tool call")


@invariant()
def calls_kept(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model sees its past calls missing or changed, so it calls again, or copies the damage."""
    _need_calls(rendering)
    located = rendering.frame
    shown = located.shown
    whole = True
    for number, field in enumerate(rendering.twin.fields):
        if field.kind == "call_name":
            whole = _is_shown(rendering, number)
            if not whole:
                message = (
                    f"The call of {field.text!r} in the message at index {field.message} is silently dropped."
                )
                yield Violation("call", Damage.LOST, message, at=field.message)
        elif whole and field.kind in ("argument", "argument_key"):
            # A name may close its own element, as in <name>value</name>.
            count = sum(not located.text.endswith("</", 0, anchor.start) for anchor in shown.get(number, ()))
            if count != 1:
                what = (
                    f"The argument {'name' if field.kind == 'argument_key' else 'value'} {field.text[:60]!r}"
                )
                message = f"{what} is shown {count} times." if count else f"{what} is silently dropped."
                yield Violation(
                    "argument", Damage.DUPLICATED if count else Damage.LOST, message, at=field.message
                )
    yield from damage_in(rendering, CALL_KINDS)


def _is_shown(rendering: Rendering, number: int) -> bool:
    """A name that only heads the call's result does not show the call. Some formats name a call by its id."""
    fields, located = rendering.twin.fields, rendering.located
    name = fields[number]
    own = [
        a for a in located.by_message.get(name.message, ()) if a.group == name.group and a.kind in CALL_KINDS
    ]
    has_arguments = any(f.kind == "argument_key" for f in fields[number + 1 : number + 2])
    if any(anchor.kind == "argument_key" for anchor in own):
        return number in located.shown or rendering.contract.tools.call_id == "name_and_index"
    if not own:
        return False
    spoken = any(s.role == "assistant" and own[0] in s.anchors for s in structure_of(located).spans)
    following = next((a for a in located.anchors if a.start > own[0].start and a not in own), None)
    heads_result = (
        following is not None and following.kind == "result" and len(located.shown.get(number, ())) <= 1
    )
    return not (has_arguments and heads_result) or (
        spoken and not rendering.contract.tools.results_inside_answer
    )


@invariant()
def arguments_read_back(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model copies the form of past calls, and the parser then gives the tool wrong values or types."""
    _need_calls(rendering)
    located = rendering.frame
    if "misread" not in located.memo:
        located.memo["misread"] = [
            Violation("argument", damage, words, at=index, twin_char=char)
            for index, message in enumerate(located.case.messages)
            for group, call in enumerate(calls_of(message))
            for damage, words, char in _misread(located, index, group, arguments_of(call))
        ]
    yield from cast(list[Violation], located.memo["misread"])


def _misread(located: Located, index: int, group: int, given: Json) -> Iterator[tuple[Damage, str, int]]:
    found = read_call(located, index, group)
    if found is None:
        return  # There are no arguments, or `calls_kept` reports their loss.
    reading, start, end = found
    text, declared = located.text[start:end], located.contract.tools.syntax
    yield from ((damage, words, start) for damage, words in _SPELLINGS.items() if damage in reading.spellings)
    if not reading.spellings and reading.syntax == "json" and not call_is_json(located, index, group):
        yield Damage.MALFORMED, "The call begins as a JSON object, but is not valid JSON.", start
    glued = _GLUED.search(text)
    if overrun := reading.overrun or (glued and glued[0]):
        yield Damage.OVERRUN, f"A value does not end at its delimiter: {_unmarked(overrun)!r}.", start
    if glued or reading.overrun or reading.spellings - {Damage.PYTHON_REPR}:
        return  # What was read is not what a parser would read.
    shown = {key: given[key] for key in reading.keys}
    plain = all(value and isinstance(value, str) for value in shown.values())
    if reading.syntax == "unknown" and (declared == "unknown" or not plain):
        for value in _scalars(shown):
            either = f"{re.escape(json.dumps(value))}|{re.escape(str(value))}"
            if not re.search(rf"(?<![\d.])({either})(?!\w)", text):
                yield Damage.ALTERED, f"The value {json.dumps(value)} is not in the prompt.", start
    elif declared not in ("unknown", reading.syntax):
        yield Damage.SYNTAX, f"The arguments are written as {reading.syntax}, not as {declared}.", start
    else:
        read = reading.value if shown == given else {key: reading.value.get(key) for key in shown}
        for sent, back in _differences(shown, read):
            damage = Damage.ALTERED if type(sent) is type(back) else Damage.RETYPED
            yield damage, _unmarked(f"The value {json.dumps(sent)} reads back as {json.dumps(back)}."), start


def _unmarked(text: str) -> str:
    return MARKER.sub("…", text)


def _scalars(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif not isinstance(value, str):
        yield value


def _differences(sent: Json, back: Json) -> Iterator[tuple[Json, Json]]:
    """The innermost pairs of values that differ, in value or in type."""
    if isinstance(sent, dict) and isinstance(back, dict) and sent.keys() == back.keys():
        yield from (pair for key in sent for pair in _differences(sent[key], back[key]))
    elif isinstance(sent, list) and isinstance(back, list) and len(sent) == len(back):
        yield from (pair for items in zip(sent, back, strict=True) for pair in _differences(*items))
    elif type(sent) is not type(back) or sent != back:
        yield sent, back
