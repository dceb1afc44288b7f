"""A case of the same shape with a unique marker in each field."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, Message, text_of
from chatfuzz.data.fields import MESSAGE_KINDS, Field, rewrite

# Nine letters and digits: a marker is also a valid name and a valid call id. It is found in any letter case.
MARKER = re.compile(r"[zZ][qQ](\d{5,})[xX][zZ]")


def marker(number: int) -> str:
    return f"zq{number:05d}xz"


@dataclass(frozen=True)
class Twin:
    case: Case
    fields: list[Field]
    """The real text behind each marker, by the marker's number."""
    inline: bool
    """A message holds a well-formed block of inline reasoning."""
    switched: bool
    """Some other text holds a string that the template acts on."""
    thoughts: frozenset[int] = frozenset()
    """The fields that stand between reasoning markers in an answer, however many blocks it has."""


@lru_cache(maxsize=32)
def any_of(strings: tuple[str, ...]) -> re.Pattern[str]:
    """Matches the longest of the strings; with none, nothing."""
    options = sorted(set(strings), key=lambda string: (-len(string), string))
    return re.compile(f"({'|'.join(map(re.escape, options)) or '(?!)'})")


def contains_any(text: str, strings: Iterable[str]) -> bool:
    return any(string in text for string in strings)


def _marks_reasoning(switch: str, contract: Contract) -> bool:
    """A template may look for the start of a channel's header only."""
    return switch == contract.reasoning.close or contract.reasoning.open.startswith(switch)


def holds_other_switch(message: Message, contract: Contract) -> bool:
    """What a switch that is no reasoning marker does to the text around it is the template's choice."""
    return contains_any(text_of(message), (s for s in contract.switches if not _marks_reasoning(s, contract)))


def mark(case: Case, contract: Contract) -> Twin:
    """Blank text stays as it is, and so do switches: templates branch on both."""
    fields: list[Field] = []
    switches = any_of(tuple(contract.switches))
    reasoning = contract.reasoning
    continued = len(case.messages) - 1 if case.continue_final_message else -1
    inline = switched = False
    thoughts: set[int] = set()

    def one(field: Field) -> str:
        fields.append(field)
        return marker(len(fields) - 1)

    def visit(field: Field) -> str:
        nonlocal inline, switched
        text = field.text
        if field.kind not in MESSAGE_KINDS and field.kind != "reasoning":
            switched = switched or switches.search(text) is not None
            return one(field) if text.strip() or (text and field.kind == "argument") else text
        pieces = switches.split(text)
        if len(pieces) == 1:
            return one(field) if text.strip() else text
        found = pieces[1::2]
        whole = found == [reasoning.open, reasoning.close] and field.message not in with_field
        begun = found == [reasoning.open] and field.message == continued
        is_block = field.kind == "assistant" and reasoning.inline and not pieces[0] and (whole or begun)
        thought = 2 if is_block else 0  # Its place among the pieces, after the opening marker.
        inline, switched = inline or bool(thought), switched or not thought
        thinking = found[0] == reasoning.close  # The prompt may have opened the block.
        for place in range(0, len(pieces), 2):
            if place and _marks_reasoning(pieces[place - 1], contract):
                thinking = pieces[place - 1] != reasoning.close
            if core := pieces[place].strip():
                if thinking and field.kind == "assistant":
                    thoughts.add(len(fields))
                kind = "reasoning" if place == thought > 0 else field.kind
                pieces[place] = pieces[place].replace(core, one(field._replace(kind=kind, text=core)))
        return "".join(pieces)

    with_field = {i for i, m in enumerate(case.messages) if reasoning.field in m} if reasoning.inline else ()
    twin = rewrite(case, visit)
    return Twin(twin, fields, inline, switched, frozenset(thoughts))
