"""Each role situation's policy. A message that is lost stays `accept`, so that the loss is reported."""

from __future__ import annotations

from chatfuzz.contracts.schema import Rule
from chatfuzz.data.fields import kind_of
from chatfuzz.data.situations import Situation
from chatfuzz.inference.prober import Prober, after, before, find
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import contains_any

PROBES: dict[Situation, tuple[str, int]] = {
    "system": ("system user", 0),
    "second_system": ("system system user", 1),
    "late_system": ("user assistant system user", 2),
    "system_only": ("system", 0),
    "developer": ("developer user", 0),
    "consecutive_user": ("user user", 1),
    "consecutive_assistant": ("user assistant assistant user", 2),
    "assistant_first": ("assistant user", 0),
    "user_after_result": ("tools user call result user", 3),
    "unanswered_call": ("tools user call user", 2),
}


def infer_roles(prober: Prober) -> None:
    rules = {}
    for situation, (outline, index) in PROBES.items():
        if "call" in outline and not prober.contract.tools.supported:
            continue
        refused = prober.refuses(prober.write(outline))
        rules[situation] = Rule(policy="refuse") if refused else _rule(prober, situation, outline, index)
    prober.learn("roles", **rules)
    header = prober.contract.turns.assistant.open.strip() if prober.contract.turns.assistant else ""
    again = after(prober.see("user assistant", "answer"), "assistant")
    # With no new header, the model can only answer if the last turn is left open.
    stays_open = again is not None and not contains_any(again, closers_of(prober.contract.turns.assistant))
    if stays_open and header not in (again or "") and header in (after(prober.see("user"), "user") or ""):
        prober.learn("generation", starts_after_assistant=0)


def _rule(prober: Prober, situation: Situation, outline: str, index: int) -> Rule:
    located = prober.see(outline)
    kind = kind_of(prober.write(outline).messages[index]["role"])
    anchor = find(located, kind, index)
    turns = turns_of(prober.contract)
    if situation == "developer":
        # Known only if it is written as a system message is, or with a marker that the template spells out.
        system = prober.see("system user")
        same = located and system and anchor and located.glue == system.glue
        named = anchor and "developer" in prober.subject.analysis.compared
        return Rule() if same or named else Rule(policy="convert")
    if located is None or anchor is None:
        return Rule()
    if situation == "system":
        longer = prober.see("system user assistant user")
        moved, answer = find(longer, "system"), find(longer, "assistant")
        if moved and answer and moved.start > answer.start:
            return Rule(policy="move", to="last_user")
    elif situation == "late_system":
        first = find(located, "user", 0)
        if first and anchor.start < first.start:
            return Rule(policy="move", to="front")
    if situation == "system" or (situation == "late_system" and prober.contract.turns.system is None):
        glue = after(located, kind, index)
    elif situation in ("second_system", "consecutive_user", "consecutive_assistant"):
        glue = before(located, kind, index) if find(located, kind, index - 1) else None
    else:
        return Rule()
    bounds = [m for turn in turns.values() for m in (turn.open.strip(), *closers_of(turn)) if m]
    if glue and bounds and not any(marker in glue for marker in bounds):
        return Rule(policy="merge", separator=glue)
    return Rule()
