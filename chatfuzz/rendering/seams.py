"""The exact text between neighbouring fields of a regular conversation."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple, cast

from chatfuzz.data import build
from chatfuzz.data.case import REASONING_FIELDS, Case, Json, Message, arguments_of, calls_of, text_of
from chatfuzz.data.fields import CALL_KINDS, MESSAGE_KINDS, SCHEMA_KINDS, Field, rewrite
from chatfuzz.data.situations import answered_calls, situations
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.turns import closers_of, structure_of, turns_of
from chatfuzz.rendering.twin import MARKER, any_of, marker

MESSAGE_KEYS = frozenset({"role", "content", "tool_calls", *REASONING_FIELDS})
RESULT_KEYS = frozenset({"role", "content", "tool_call_id", "name"})


def _masked(value: Json) -> str:
    return MARKER.sub("*", json.dumps(value))


_SAMPLE = rewrite(
    Case(
        [build.message("assistant", "", tool_calls=[build.call("f", {"k": "v"}, "i")])], [build.plain_tool()]
    ),
    lambda field: field.text and marker(0),
)
_PLAIN_TOOL = _masked(cast(list[Json], _SAMPLE.tools)[0])
_PLAIN_CALL = _masked(_SAMPLE.messages[0]["tool_calls"][0])


class Fact(NamedTuple):
    at: str
    text: str
    char: int
    """Where in the twin's prompt."""
    before: Anchor | Field | None
    after: Anchor | Field | None
    gap: int = -1
    """The seam's index in `Located.glue`."""


def facts_of(rendering: Rendering) -> Iterator[Fact]:
    located = rendering.frame
    if rendering.twin.inline or not _ordinary(located):
        raise NotApplicable("the case is of a kind that only an example describes")
    if "seams" not in located.memo:
        located.memo["seams"] = list(_seams(located, rendering.twin.fields))
    yield from cast(list[Fact], located.memo["seams"])
    for index, start, end in rendering.alignment.edges:
        anchor = located.anchors[index]
        text = rendering.twin.fields[anchor.number].text
        if anchor.kind not in MESSAGE_KINDS and anchor.kind != "reasoning":
            continue
        # These two edges tell apart keeping white space, removing line breaks, and removing all of it.
        if text.startswith("\n ") and not text[2].isspace():
            yield Fact(f"start of {anchor.kind}, given '\\n '", start, anchor.start, None, anchor)
        if text.endswith(" \n") and not text[-3].isspace():
            yield Fact(f"end of {anchor.kind}, given ' \\n'", end, anchor.end, None, anchor)


def _ordinary(located: Located) -> bool:
    case, contract = located.case, located.contract
    if any(
        k != contract.reasoning.switch or type(v) is not bool for k, v in case.chat_template_kwargs.items()
    ):
        return False
    if case.documents is not None and [list(d) for d in case.documents] != [["title", "text"]] * len(
        case.documents
    ):
        return False
    if case.documents == [] or not all(MARKER.match(v) for d in case.documents or () for v in d.values()):
        return False
    if not is_regular(case):
        return False
    for message in case.messages:
        if (
            message.keys() != RESULT_KEYS
            if message["role"] == "tool"
            else not MESSAGE_KEYS.issuperset(message)
        ):
            return False
        content = message.get("content")
        if isinstance(content, list) and [part.get("type") for part in content] != ["text"]:
            return False
    return True


def is_regular(case: Case) -> bool:
    """Turns alternate, each has something to say, and results come in the order of their calls."""
    if any(situation != "system" for _, situation in situations(case.messages)):
        return False
    calls = list(answered_calls(case.messages).values())
    last = case.messages[-1]
    if calls != sorted(calls) or (case.mode == "answer" and last["role"] == "assistant"):
        return False
    for message in case.messages:
        text = text_of(message)
        silent = calls_of(message) or (message is last and isinstance(case.continue_final_message, str))
        thoughts = [message[name] for name in REASONING_FIELDS if name in message]
        if not all(MARKER.match(piece or "") for piece in ([] if silent and not text else [text]) + thoughts):
            return False
    return True


def _plain_call(call: Json) -> bool:
    function = call.get("function", {})
    return _masked({**call, "function": {**function, "arguments": arguments_of(call)}}) == _PLAIN_CALL


def _seams(located: Located, fields: list[Field]) -> Iterator[Fact]:
    case = located.case
    odd = {(-1, n) for n, tool in enumerate(case.tools or ()) if _masked(tool) != _PLAIN_TOOL}
    for index, message in enumerate(case.messages):
        odd.update((index, n) for n, call in enumerate(calls_of(message)) if not _plain_call(call))

    def special(item: Anchor | Field | None) -> bool:
        block = item is not None and (item.kind in CALL_KINDS or item.kind in SCHEMA_KINDS)
        return block and item is not None and (item.message, item.group) in odd

    names = _names(located)
    ends: list[Anchor | None] = [None, *located.anchors, None]
    starts = [0, *(anchor.end for anchor in located.anchors)]
    for gap, glue in enumerate(located.glue):
        before, after = ends[gap], ends[gap + 1]
        hidden = _hidden(located, before, after)
        if special(before) or special(after) or any((index, 0) in odd for index in hidden):
            continue
        between = [f"({_describe(case.messages[index])})" for index in hidden]
        if len(between) <= 1:
            yield Fact(
                " > ".join([names[gap], *between, names[gap + 1]]), glue, starts[gap], before, after, gap
            )
    for number, field in enumerate(fields):
        shown = located.shown.get(number, [])
        # A lost field is a defect, and never a fact of the layout.
        if field.kind == "reasoning" or (field.message < 0 and shown and not special(field)):
            char = shown[-1].start if shown else len(located.text)
            yield Fact(f"times {field.kind} is shown", str(len(shown)), char, None, field)


def _names(located: Located) -> list[str]:
    """A name for each anchor and for both ends. A call's name or id shown again belongs to its result."""
    names = ["start"]
    for anchor in located.anchors:
        again = located.shown[anchor.number][0] is not anchor
        recased = "" if located.text[anchor.start : anchor.end].islower() else " recased"
        names.append(anchor.kind + recased + " again" * again)
    return [*names, "end"]


def _hidden(located: Located, before: Anchor | None, after: Anchor | None) -> list[int]:
    """The messages that stand at a seam without showing any text."""
    count = len(located.case.messages)
    if len(located.by_message) - (-1 in located.by_message) == count:
        return []
    runs = []
    if before is None or before.message >= 0:
        runs.append(range(before.message + 1 if before else 0, count))
    if after is None or after.message >= 0:
        runs.append(range(after.message - 1 if after else count - 1, -1, -1))
    if before and after and before.message == after.message:
        return []
    found = set()
    for run in runs:
        for index in run:
            if index in located.by_message:
                break
            found.add(index)
    return sorted(found)


def _describe(message: Message) -> str:
    state = "calling" if calls_of(message) else "unseen" if text_of(message) else "empty"
    return f"{state} {message['role']}"


def flawed(located: Located, fact: Fact) -> bool:
    """Whether the turn markers at a seam are faulty."""
    return any(fact.char <= flaw.char <= fact.char + len(fact.text) for flaw in structure_of(located).flaws)


def without_markers(text: str, located: Located) -> str:
    turns = turns_of(located.contract).values()
    markers = [*(turn.open.strip() for turn in turns), *(c for turn in turns for c in closers_of(turn))]
    return "".join(any_of(tuple(filter(None, markers))).sub("", text).split())
