"""Past tool calls are shown as the model made them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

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

_SPELLINGS = {
    "escaped_twice": "The arguments are JSON-encoded a second time.",
    "malformed": "The arguments begin as JSON, but are not valid JSON.",
    "python_repr": "The arguments are written as Python prints them (True, None, 'text'), not as JSON.",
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
                whole = False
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
    for index, message in enumerate(located.case.messages):
        for group, call in enumerate(calls_of(message)):
            if violation := _judge(located, index, group, arguments_of(call)):
                yield violation


def _judge(located: Located, index: int, group: int, given: Json) -> Violation | None:
    found = read_call(located, index, group)
    if found is None:
        return None  # There are no arguments, or `calls_kept` reports the loss.
    reading, start, end = found

    def violation(damage: str, message: str) -> Violation:
        return Violation("argument", damage, message, at=index, twin_char=start)

    for spelling, message in _SPELLINGS.items():
        if spelling in reading.spellings:
            return violation(Damage(spelling), message)
    if reading.syntax == "json" and not call_is_json(located, index, group):
        return violation(Damage.MALFORMED, "The call begins as a JSON object, but is not valid JSON.")
    declared = located.contract.tools.syntax
    plain = all(value and isinstance(value, str) for value in given.values())
    if reading.syntax == "unknown" and (declared == "unknown" or not plain):
        text = located.text[start:end]
        for value in _scalars(given):
            if not re.search(
                rf"(?<![\d.])({re.escape(json.dumps(value))}|{re.escape(str(value))})(?!\d)", text
            ):
                return violation(Damage.ALTERED, f"The value {json.dumps(value)} is not in the prompt.")
    elif declared not in ("unknown", reading.syntax):
        return violation(Damage.SYNTAX, f"The arguments are written as {reading.syntax}, not as {declared}.")
    elif difference := _difference(given, reading.value):
        sent, back = (re.sub(r"zq\d+xz", "…", json.dumps(value)) for value in difference)
        damage = Damage.ALTERED if type(difference[0]) is type(difference[1]) else Damage.RETYPED
        return violation(damage, f"The value {sent} reads back as {back}.")
    return None


def _scalars(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif not isinstance(value, str):
        yield value


def _difference(sent: Json, back: Json) -> tuple[Json, Json] | None:
    """The innermost pair of values that differ, in value or in type."""
    if isinstance(sent, dict) and isinstance(back, dict) and sent.keys() == back.keys():
        return next(filter(None, (_difference(sent[key], back[key]) for key in sent)), None)
    if isinstance(sent, list) and isinstance(back, list) and len(sent) == len(back):
        return next(filter(None, map(_difference, sent, back)), None)
    return None if type(sent) is type(back) and sent == back else (sent, back)
