"""The exact wording of a prompt, as facts that hold for every case of a kind.

A seam is the text between two neighbouring fields. Anything rarer, such as a switch or a nested schema, is
described by its effect: what it changes in the prompt of a plain case.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple, cast

from chatfuzz.data import build
from chatfuzz.data.case import REASONING_FIELDS, Case, Json, Message, arguments_of, calls_of, text_of
from chatfuzz.data.fields import CALL_KINDS, MESSAGE_KINDS, SCHEMA_KINDS, Field, rewrite
from chatfuzz.data.situations import INSTRUCTIONS, answered_calls, last_user, reasoning_place, situations
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.turns import closers_of, structure_of, turns_of
from chatfuzz.rendering.twin import MARKER, any_of, mark, marker

_KEYS = frozenset({"role", "content", "tool_calls", *REASONING_FIELDS})
_RESULT_KEYS = frozenset({"role", "content", "tool_call_id", "name"})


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
    if not _regular(case):
        return False
    for message in case.messages:
        if message.keys() != _RESULT_KEYS if message["role"] == "tool" else not _KEYS.issuperset(message):
            return False
        content = message.get("content")
        if isinstance(content, list) and [part.get("type") for part in content] != ["text"]:
            return False
    return True


def _regular(case: Case) -> bool:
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
        names.append(f"{anchor.kind} again" if again else anchor.kind)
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


def context_of(located: Located, fact: Fact) -> dict[str, str]:
    """The conditions on which a template's wording may depend."""
    if "contexts" not in located.memo:
        located.memo["contexts"] = _contexts(located.case)
    request, messages = cast(tuple[dict[str, str], list[dict[str, str]]], located.memo["contexts"])
    context = dict(request)
    for side, item in (("before", fact.before), ("after", fact.after)):
        if item is None:
            continue
        if item.message >= 0:
            context.update((f"{side}_{key}", value) for key, value in messages[item.message].items())
        if item.kind not in MESSAGE_KINDS:
            context[f"{side}_number"] = _few(item.group)
    if fact.gap >= 0:
        anchors = located.anchors
        context["one_before"] = anchors[fact.gap - 2].kind if fact.gap >= 2 else "none"
        context["one_after"] = anchors[fact.gap + 1].kind if fact.gap + 1 < len(anchors) else "none"
        if fact.before and fact.after:
            step = fact.after.message - fact.before.message
            context["step"] = "back" if step < 0 else _few(step)
    return context


def _few(count: int) -> str:
    return str(count) if count < 3 else "many"


def _yes(condition: object) -> str:
    return "yes" if condition else "no"


def _contexts(case: Case) -> tuple[dict[str, str], list[dict[str, str]]]:
    messages = case.messages
    roles = [message["role"] for message in messages]
    opening = next((i for i, role in enumerate(roles) if role not in INSTRUCTIONS), len(roles))
    question = last_user(messages)
    thinking = next(iter(case.chat_template_kwargs.values()), None)
    request = {
        "mode": case.mode if case.continue_final_message in (True, False) else "reasoning_prefill",
        "tools": _yes(case.tools),
        "thinking": "unset" if thinking is None else "on" if thinking else "off",
        "first_message": roles[0] if text_of(messages[0]) else f"empty {roles[0]}",
        "last_message": roles[-1],
        "documents": _yes(case.documents),
        "any_calls": _yes("tool" in roles or any(map(calls_of, messages))),
        "any_reasoning": _yes(any(m.get(name) for m in messages for name in REASONING_FIELDS)),
        "tool_count": _few(len(case.tools or ())),
    }
    described = []
    called = 0
    for index, message in enumerate(messages):
        reasoning = next((message[name] for name in REASONING_FIELDS if name in message), None)
        described.append(
            {
                "is_last": _yes(index == len(roles) - 1),
                "turn": "earlier" if index < question else "last_user" if index == question else "current",
                "calls": _few(len(calls_of(message))),
                "text": _yes(text_of(message)),
                "reasoning": "none" if reasoning is None else "yes" if reasoning else "empty",
                "follows": roles[index - 1] if index else "nothing",
                "precedes": roles[index + 1] if index + 1 < len(roles) else "nothing",
                "is_opening": _yes(index == opening),
                "place": reasoning_place(messages, index) if roles[index] == "assistant" else "none",
                "earlier_calls": _yes(called),
            }
        )
        called += len(calls_of(message))
    return request, described


def flawed(located: Located, fact: Fact) -> bool:
    """Whether the turn markers at a seam are faulty."""
    return any(fact.char <= flaw.char <= fact.char + len(fact.text) for flaw in structure_of(located).flaws)


def without_markers(text: str, located: Located) -> str:
    turns = turns_of(located.contract).values()
    markers = [*(turn.open.strip() for turn in turns), *(c for turn in turns for c in closers_of(turn))]
    return "".join(any_of(tuple(filter(None, markers))).sub("", text).split())


def effect_of(rendering: Rendering) -> str:
    """The part of a case's prompt that differs from the prompt of its plain counterpart."""
    located = rendering.subject.locate(rendering.twin)
    if isinstance(located, Failure):
        return f"(no prompt: {located.kind})"
    special = located.outline
    try:
        plain = plain_counterpart(rendering).located.outline
    except NotApplicable:
        return special
    head = shared_length(special, plain)
    tail = shared_length(special[head:][::-1], plain[head:][::-1])
    # A little of the shared text on each side shows where the change is, also when it is a removal.
    return special[max(0, head - 12) : len(special) - max(0, tail - 12)]


def lost_fields(rendering: Rendering) -> list[str]:
    """The kind of each field that the prompt should show, and does not."""
    located = rendering.subject.locate(rendering.twin)
    shown = {} if isinstance(located, Failure) else located.shown
    fields = enumerate(rendering.twin.fields)
    return [
        field.kind for n, field in fields if n not in shown and field.kind not in ("reasoning", "call_id")
    ]


def _without_switches(case: Case) -> Case:
    return rewrite(
        case, lambda field: "x" if field.kind in MESSAGE_KINDS and field.text.strip() else field.text
    )


def plain_counterpart(rendering: Rendering) -> Rendering:
    """The same history with plain text, tools and calls; for an irregular one, a single question."""
    case = rendering.case
    messages = []
    regular = rendering.refusal is None and _regular(mark(_without_switches(case), rendering.contract).case)
    if not regular:
        case = case.replace(messages=[build.message("user", "x")]).in_mode("answer")
    for message in case.messages:
        keys = _RESULT_KEYS if message["role"] == "tool" else _KEYS
        plain = {key: value for key, value in message.items() if key in keys}
        if message.get("content") or not calls_of(message):
            plain["content"] = "x"
        if calls := calls_of(message):
            plain["tool_calls"] = [build.call("f", {"k": "v"}, call.get("id") or "i") for call in calls]
        messages.append(plain)
    switch = rendering.contract.reasoning.switch
    plainer = case.replace(
        messages=messages,
        tools=case.tools and [build.plain_tool() for _ in case.tools],
        chat_template_kwargs={
            k: v for k, v in case.chat_template_kwargs.items() if k == switch and v in (True, False)
        },
    )
    return rendering.variant(plainer).canonical
