"""Follow the turn markers through a twin's prompt."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, cast

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Turn
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.data.situations import INSTRUCTIONS, ROLES, situations
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.twin import any_of

_SPEAKERS = {"result": "tool", "reasoning": "assistant", **{role: role for role in ROLES}}


class Flaw(NamedTuple):
    role: str
    damage: Damage
    char: int
    message: int | None = None
    other: str = ""


@dataclass
class Span:
    """One turn: from its opener to its closer, or to the next opener."""

    role: str
    start: int
    marked: bool
    """It has an opener. In some formats a turn just begins."""
    closed: bool = False
    anchors: list[Anchor] = field(default_factory=list)


@dataclass
class Structure:
    spans: list[Span] = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)


def turns_of(contract: Contract) -> dict[str, Turn]:
    return {role: turn for role in ROLES if (turn := getattr(contract.turns, role)) is not None}


def closers_of(turn: Turn | None) -> list[str]:
    closes = [turn.close, *turn.other_closes] if turn and turn.close.strip() else []
    return [close.strip() for close in closes]


def answer_end(located: Located, index: int) -> int:
    """Where the model has finished a message that shows text: after its terminator, if it has one."""
    anchor = located.by_message[index][-1]
    closers = any_of(tuple(closers_of(located.contract.turns.assistant)))
    glue = located.glue[located.anchors.index(anchor) + 1]
    closer = closers.search(glue)
    return anchor.end + (closer.end() if closer else 0)


def structure_of(located: Located) -> Structure:
    if "structure" not in located.memo:
        located.memo["structure"] = _Scan(located).run()
    return cast(Structure, located.memo["structure"])


def _has_text(span: Span) -> bool:
    """A call's name or id may be no more than a label on a result."""
    return any(anchor.message >= 0 and anchor.kind not in ("call_name", "call_id") for anchor in span.anchors)


class _Scan:
    def __init__(self, located: Located) -> None:
        self.located = located
        self.contract = contract = located.contract
        self.messages = located.case.messages
        self.turns = turns_of(contract)
        if contract.tools.results_inside_answer:
            self.turns.pop("tool", None)
        # Roles that share an opener are one role to the model. The most ordinary of them gives it its name.
        self.openers: dict[str, str] = {}
        for role in ("user", "assistant", "system", "developer", "tool"):
            if role in self.turns and (opener := self.turns[role].open.strip()):
                self.openers.setdefault(opener, role)
        self.closers = {role: closers_of(turn) for role, turn in self.turns.items()}
        self.result = Structure()
        self.current: Span | None = None
        self.closed_at = -1
        self.previous: Anchor | None = None

    def run(self) -> Structure:
        located = self.located
        pattern = any_of((*self.openers, *(c for closers in self.closers.values() for c in closers)))
        anchors = iter(located.anchors)
        anchor = next(anchors, None)
        for match in pattern.finditer(located.text):
            while anchor and anchor.start < match.start():
                self.field(anchor)
                anchor = next(anchors, None)
            if match[0] in self.openers and not self.closes(match[0]):
                self.open(self.openers[match[0]], match.start(), match.end())
            else:
                self.close(match[0], match.start(), match.end())
        while anchor:
            self.field(anchor)
            anchor = next(anchors, None)
        if self.current and self.current.anchors and located.case.mode != "prefill" and not self.stays_open():
            self.left_open(len(located.text))
        return self.result

    def stays_open(self) -> bool:
        """Where results stand inside the answer, the turn goes on until the model ends it."""
        last = next((m for m in reversed(self.messages) if m["role"] not in INSTRUCTIONS), None)
        waiting = last is not None and (last["role"] == "tool" or bool(last.get("tool_calls")))
        return waiting and self.contract.tools.results_inside_answer

    def flaw(self, role: str, damage: Damage, char: int, message: int | None, other: str = "") -> None:
        self.result.flaws.append(Flaw(role, damage, char, message, other))

    def closes(self, found: str) -> bool:
        return self.current is not None and any(found in c for c in self.closers.get(self.current.role, ()))

    def left_open(self, char: int) -> None:
        span = self.current
        if span and self.closers.get(span.role):
            own = [a.message for a in span.anchors if a.message >= 0]
            self.flaw(span.role, Damage.UNCLOSED, char, own[-1] if own else None)

    def begin(self, role: str, char: int, marked: bool) -> None:
        self.current = Span(role, char, marked)
        self.result.spans.append(self.current)

    def open(self, role: str, start: int, end: int) -> None:
        span, text = self.current, self.located.text
        again = span is not None and span.marked and text[span.start : start].strip() == text[start:end]
        if again:
            if not self.located.hides_message_at(start):
                self.flaw(role, Damage.OPENED_TWICE, start, None)
                return
            if self.closers.get(role):
                return
        if (
            span
            and not (span.role == role == "tool")
            and not (span.role == "assistant" and self.resumes(role))
        ):
            self.left_open(start)
        self.begin(role, start, True)

    def resumes(self, role: str) -> bool:
        """A result inside the answer may be followed by a fresh assistant header."""
        inside = self.contract.tools.results_inside_answer
        return inside and role == "assistant" and self.previous is not None and self.previous.kind == "result"

    def close(self, found: str, start: int, end: int) -> None:
        if self.current and self.closes(found):
            self.current.closed = True
            self.current = None
            self.closed_at = end
        elif (
            self.current is None
            and self.closed_at >= 0
            and not self.located.text[self.closed_at : start].strip()
        ):
            span = self.result.spans[-1]
            repeated = self.located.text[: self.closed_at].endswith(found)
            if repeated and not self.located.hides_message_at(start) and not self.ends_transcript(end):
                self.flaw(
                    span.role, Damage.CLOSED_TWICE, start, span.anchors[-1].message if span.anchors else None
                )

    def ends_transcript(self, end: int) -> bool:
        located = self.located
        at_end = not located.text[end:].strip() and not located.case.add_generation_prompt
        return at_end and self.contract.tokens.eos_ends_transcript

    def field(self, anchor: Anchor) -> None:
        role = _SPEAKERS.get(anchor.kind)
        if role is None and self.located.begins_call(anchor):
            role = "assistant"
        if role is not None:
            self.speaker(role, anchor)
            self.previous = anchor
        if self.current:
            self.current.anchors.append(anchor)

    def speaker(self, role: str, anchor: Anchor) -> None:
        span = self.current
        turn = self.turns.get(role)
        if role in INSTRUCTIONS:
            self.instruction(role, anchor)
        elif turn is None:
            if role == "tool" and span and span.role == "assistant" and self.is_bare(span, anchor):
                self.flaw(role, Damage.WRONG_ROLE, anchor.start, anchor.message, span.role)
        elif not turn.open.strip() or self.headless(role, anchor):
            if span is None or span.role != role:
                self.left_open(anchor.start)
                self.begin(role, anchor.start, False)
        elif span is None and anchor.kind in CALL_KINDS and self.just_spoke(anchor):
            self.begin(
                role, anchor.start, False
            )  # A call may have a turn of its own kind after the answer's.
        elif span is None or span.role != self.openers[turn.open.strip()]:
            self.stray(role, anchor)

    def is_bare(self, span: Span, result: Anchor) -> bool:
        """Some formats put results in a turn of the assistant's, but inside a marker of their own."""
        lead = self.located.text[span.start : result.start].removeprefix(self.turns["assistant"].open.strip())
        return span.marked and not _has_text(span) and "<" not in lead and "[" not in lead

    def just_spoke(self, call: Anchor) -> bool:
        last = self.result.spans[-1] if self.result.spans else None
        return (
            last is not None
            and last.role == "assistant"
            and all(a.message == call.message for a in last.anchors)
        )

    def headless(self, role: str, anchor: Anchor) -> bool:
        """An answer to a result may have no header, and then neither has a second result."""
        earlier = (self.messages[index]["role"] for index in range(anchor.message - 1, -1, -1))
        before = next((role for role in earlier if role not in INSTRUCTIONS), None)
        if role == "assistant":
            return before == "tool" and not self.contract.generation.starts_after_result
        return role == "tool" and before == "tool" and (self.current is None or self.current.role == "tool")

    def stray(self, role: str, anchor: Anchor) -> None:
        span = self.current
        if span is not None and span.marked and not _has_text(span):
            self.flaw(role, Damage.WRONG_ROLE, anchor.start, anchor.message, span.role)
            span.role = role
            return
        self.flaw(role, Damage.UNOPENED, anchor.start, anchor.message)
        self.begin(role, anchor.start, False)

    def instruction(self, role: str, anchor: Anchor) -> None:
        span = self.current
        policies = {
            self.contract.roles.rule(situation).policy
            for index, situation in situations(self.messages)
            if index == anchor.message
        }
        own = self.turns.get("system")
        marked = own is not None and bool(own.open.strip())
        unknown = role == "developer" and span is None and role not in self.turns
        late = any(m["role"] not in INSTRUCTIONS for m in self.messages[: anchor.message])
        distinct = role == "developer" and role in self.openers.values() and policies == {"accept"}
        if distinct and late and span and span.role == "system":
            self.stray(role, anchor)
            return
        if "convert" in policies or unknown or (span and span.role in INSTRUCTIONS):
            return
        if span and span.role == "assistant" and span.marked and self.closers.get("assistant"):
            self.flaw(role, Damage.WRONG_ROLE, anchor.start, anchor.message, span.role)
        elif own and marked and not policies & {"merge", "move"}:
            if span is None or span.role != self.openers[own.open.strip()]:
                self.stray(role, anchor)
        elif own and span is None and not marked and anchor.message == 0:
            self.begin(role, anchor.start, False)
