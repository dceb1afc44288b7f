"""Where each field of a twin stands in its prompt."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.data.situations import INSTRUCTIONS
from chatfuzz.rendering.twin import MARKER, Twin

_MOVABLE = (*INSTRUCTIONS, "call_name", "call_id")


class Anchor(NamedTuple):
    """One showing of one field."""

    number: int
    kind: str
    message: int
    group: int
    start: int
    end: int


class Located:
    """A twin's prompt. It depends on a case's shape alone, so cases that differ in their text share one."""

    def __init__(self, twin: Twin, text: str, contract: Contract) -> None:
        self.case: Case = twin.case
        self.text = text
        self.contract = contract
        self.anchors: list[Anchor] = []
        self.shown: dict[int, list[Anchor]] = {}
        """The anchors of each field that appears, by the field's number."""
        for match in MARKER.finditer(text):
            number = int(match[1])
            if number < len(twin.fields):
                field = twin.fields[number]
                anchor = Anchor(number, field.kind, field.message, field.group, *match.span())
                self.anchors.append(anchor)
                self.shown.setdefault(number, []).append(anchor)
        self.memo: dict[str, object] = {}
        """Results that follow from the shape alone, kept by whatever computes them."""

    @cached_property
    def glue(self) -> list[str]:
        """The template's own text: before each anchor, and after the last."""
        ends = [0, *(anchor.end for anchor in self.anchors)]
        starts = [*(anchor.start for anchor in self.anchors), len(self.text)]
        return [self.text[end:start] for end, start in zip(ends, starts, strict=True)]

    @cached_property
    def by_message(self) -> dict[int, list[Anchor]]:
        grouped: dict[int, list[Anchor]] = {}
        for anchor in self.anchors:
            grouped.setdefault(anchor.message, []).append(anchor)
        return grouped

    @cached_property
    def call_heads(self) -> dict[tuple[int, int], Anchor]:
        """Where each call with arguments begins, by message and place. A name alone may label a result."""
        first: dict[tuple[int, int], Anchor] = {}
        heads = {}
        for anchor in self.anchors:
            if anchor.kind in CALL_KINDS:
                head = first.setdefault((anchor.message, anchor.group), anchor)
                if anchor.kind == "argument_key":
                    heads[anchor.message, anchor.group] = head
        return heads

    def hides_message_at(self, char: int) -> bool:
        """Whether a message that shows no text may stand here, with its markers beside its neighbours'."""
        messages = self.case.messages
        unseen = [index for index in range(len(messages)) if index not in self.by_message]
        if not unseen or any(messages[index]["role"] in INSTRUCTIONS for index in unseen):
            return bool(unseen)  # Instructions may be moved anywhere.
        spoken = [a for a in self.anchors if a.message >= 0 and a.kind not in _MOVABLE]
        earlier = max((a.message for a in spoken if a.start < char), default=-1)
        later = min((a.message for a in spoken if a.start >= char), default=len(messages))
        return any(min(earlier, later) < index < max(earlier, later) for index in unseen)

    def begins_call(self, anchor: Anchor) -> bool:
        return self.call_heads.get((anchor.message, anchor.group)) is anchor
