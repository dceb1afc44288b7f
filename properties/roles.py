"""Every message is kept, once and in its place."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Rule
from chatfuzz.data.case import calls_of, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import MESSAGE_KINDS, Field
from chatfuzz.data.results import Severity
from chatfuzz.data.situations import INSTRUCTIONS, Situation, last_user, reasoning_place, situations
from chatfuzz.properties.base import Violation, invariant
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of
from chatfuzz.rendering.twin import contains_any, holds_other_switch

_MERGING: dict[tuple[str, str], Situation] = {
    ("system", "user"): "system",
    ("system", "system"): "second_system",
    ("user", "user"): "consecutive_user",
    ("assistant", "assistant"): "consecutive_assistant",
}


def _name(kind: str) -> str:
    return "tool result" if kind == "result" else f"{kind} message"


@invariant()
def messages_kept(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model answers without text that the caller sent, or sees it twice, and nothing says so."""
    shown = rendering.located.shown
    for number, field in enumerate(rendering.twin.fields):
        if field.kind not in MESSAGE_KINDS:
            continue
        anchors = shown.get(number, ())
        where = f"The text of the {_name(field.kind)} at index {field.message}"
        kind = "system" if field.kind in INSTRUCTIONS else field.kind
        severity = _severity(rendering, field) if len(anchors) != 1 else None
        if len(anchors) > 1:
            message = f"{where} is shown {len(anchors)} times."
            yield Violation(
                kind, Damage.DUPLICATED, message, severity, at=field.message, twin_char=anchors[1].start
            )
        elif not anchors and not may_go(rendering, number):
            yield Violation(kind, Damage.LOST, f"{where} is silently dropped.", severity, at=field.message)


def _severity(rendering: Rendering, field: Field) -> Severity | None:
    """A switch may stand for a whole instruction and replace the text around it. Reasoning does not."""
    contract = rendering.contract
    switches = set(contract.content.switches) - {contract.reasoning.open, contract.reasoning.close}
    return "warning" if contains_any(text_of(rendering.case.messages[field.message]), switches) else None


def may_go(rendering: Rendering, number: int) -> bool:
    """An assistant's text may be reasoning in the template's eyes, and reasoning may be dropped."""
    contract, messages = rendering.contract, rendering.case.messages
    field = rendering.twin.fields[number]
    if field.kind != "assistant":
        return False
    if number in rendering.twin.thoughts or holds_other_switch(messages[field.message], contract):
        return True
    if contract.tools.text_beside_call == "reasoning" and calls_of(messages[field.message]):
        return reasoning_place(messages, field.message) not in contract.reasoning.keep
    return False


def _rules(located: Located) -> dict[int, dict[Situation, Rule]]:
    rules: dict[int, dict[Situation, Rule]] = {}
    for index, situation in situations(located.case.messages):
        rules.setdefault(index, {})[situation] = located.contract.roles.rule(situation)
    return rules


def _spoken(located: Located) -> list[Anchor]:
    """The first showing of each message's text and of each call."""
    return [
        anchor
        for anchor in located.anchors
        if (anchor.kind in MESSAGE_KINDS and located.shown[anchor.number][0] is anchor)
        or located.begins_call(anchor)
    ]


@invariant()
def messages_in_order(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model reads a conversation that never took place: answers before questions, rules too late."""
    located = rendering.frame
    messages, rules = located.case.messages, _rules(located)
    moved = {i: rule.to for i, own in rules.items() for rule in own.values() if rule.policy == "move"}
    if 0 in moved:  # Instructions that are merged into a moved one go with it.
        moved.update((i, moved[0]) for i, own in rules.items() if "second_system" in own)
    moved.update((i, None) for i, own in rules.items() if any(r.policy == "convert" for r in own.values()))
    if messages[0]["role"] == "developer" and contract.roles.system.policy == "move":
        moved[0] = None
    spoken = _spoken(located)
    for first, second in pairwise(anchor for anchor in spoken if anchor.message not in moved):
        if first.kind == second.kind == "result" and "results_reordered" in rendering.features:
            continue
        same = first.kind == second.kind and first.message == second.message
        if second.message < first.message or (same and second.number < first.number):
            kind = second.kind if second.kind in MESSAGE_KINDS else "call"
            what = kind if kind == "call" else _name(kind)
            message = f"The {what} at index {second.message} stands after what should follow it."
            yield Violation(kind, Damage.REORDERED, message, at=second.message, twin_char=second.start)
    if sum(message["role"] in INSTRUCTIONS for message in messages) != 1:
        return  # With several, a template may move only one.
    for place, anchor in enumerate(spoken):
        if anchor.message not in moved or anchor.kind != "system" or len(located.shown[anchor.number]) > 1:
            continue
        goal = moved.get(anchor.message)
        earlier = [a.message for a in spoken[:place] if a.kind not in INSTRUCTIONS]
        wanted = [a.message for a in spoken if a.kind not in INSTRUCTIONS and a.message < last_user(messages)]
        if (goal == "front" and earlier) or (goal == "last_user" and earlier != wanted):
            message = f"The system message is not where the contract moves it: {goal.replace('_', ' ')}."
            yield Violation(anchor.kind, Damage.MISPLACED, message, at=anchor.message, twin_char=anchor.start)


@invariant()
def messages_stay_apart(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Two messages that run together read as one, the last word of one joined to the next one's first."""
    located = rendering.frame
    rules = _rules(located)
    for gap, (first, second) in enumerate(pairwise(located.anchors), 1):
        if first.message == second.message or not {first.kind, second.kind} <= MESSAGE_KINDS:
            continue
        glue = located.glue[gap]
        # Text that stands after its call's results is out of order, which is the cause to report.
        displaced = second.message > first.message + 1 and calls_of(located.case.messages[first.message])
        if not glue and not displaced:
            message = (
                f"The messages at index {first.message} and {second.message} are joined with nothing between."
            )
            yield Violation(second.kind, Damage.JOINED, message, at=second.message, twin_char=second.start)
            continue
        if second.message != first.message + 1 or rendering.subject.inferred or "calls" in rendering.features:
            continue
        situation = _MERGING.get((first.kind, second.kind))
        applies = situation in rules.get(first.message if situation == "system" else second.message, {})
        rule = contract.roles.rule(situation) if situation and applies else None
        if rule and rule.separator and not _separates(rule.separator, glue) and not located.case.tools:
            message = f"The messages are merged with {glue!r}, not with the declared {rule.separator!r}."
            yield Violation(second.kind, Damage.SEPARATOR, message, at=second.message, twin_char=first.end)
        elif (
            rule
            and rule.policy == "accept"
            and situation != "second_system"
            and _one_turn(located, first, second)
        ):
            message = f"The {_name(second.kind)} shares a turn with the one before, but no merge is declared."
            yield Violation(
                second.kind, Damage.MERGED, message, at=second.message, twin_char=first.end, echo=True
            )


def _separates(separator: str, glue: str) -> bool:
    return glue == separator if glue.isspace() else separator in glue


def _one_turn(located: Located, first: Anchor, second: Anchor) -> bool:
    return any(s.marked and first in s.anchors and second in s.anchors for s in structure_of(located).spans)
