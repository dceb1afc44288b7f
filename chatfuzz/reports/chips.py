"""A prompt as the page shows it: a run of chips, each a token or, without a tokenizer, a piece of text."""

from __future__ import annotations

import re
from dataclasses import dataclass

from chatfuzz.data.results import Evidence, Side

_NEAR = 10
"""Chips on each side of the first difference in the aligned view."""
_PIECE = re.compile(r"[^\n]{0,59}\n|[^\n]{1,60}")


@dataclass(frozen=True)
class Chip:
    text: str
    id: int | None = None
    position: int = 0
    special: bool = False
    marked: bool = False
    trained: bool = False


@dataclass(frozen=True)
class Strip:
    side: Side
    chips: list[Chip]
    mark: int | None
    """The chip at the first difference or the damage; `len(chips)` if that is the end."""

    @property
    def before(self) -> list[Chip]:
        mark = self.mark or 0
        return self.chips[max(0, mark - _NEAR) : mark]

    @property
    def after(self) -> list[Chip]:
        mark = self.mark or 0
        return self.chips[mark : mark + _NEAR]

    @property
    def ends(self) -> bool:
        """Whether `after` reaches the end of the prompt."""
        return (self.mark or 0) + _NEAR >= len(self.chips)

    def excerpt(self, budget: int) -> list[Chip | int]:
        """All chips, or else those around the mark and the tail. A number stands for that many left out."""
        total = len(self.chips)
        if total <= budget:
            return list(self.chips)
        start = max(0, (self.mark or 0) - budget // 4)
        stop, tail = start + budget // 2, total - budget // 2
        parts: list[Chip | int] = [start] if start else []
        if stop >= tail:
            return [*parts, *self.chips[start:]]
        return [*parts, *self.chips[start:stop], tail - stop, *self.chips[tail:]]


def strips(evidence: Evidence) -> list[Strip]:
    """Both sides in the same unit, so that they can be aligned."""
    sides = [side for side in (evidence.actual, evidence.expected) if side is not None]
    located = evidence.token is not None or evidence.char is None
    if located and all(side.ids is not None for side in sides):
        return [_of_tokens(side, evidence.token) for side in sides]
    return [_of_tokens(side, None) if side.text is None else _of_text(side, evidence.char) for side in sides]


def _of_tokens(side: Side, mark: int | None) -> Strip:
    tokens, special = side.tokens or [], set(side.special)
    trained = set(side.trained or ())
    chips = [
        Chip(tokens[at] if at < len(tokens) else "?", number, at, at in special, at == mark, at in trained)
        for at, number in enumerate(side.ids or [])
    ]
    return Strip(side, chips, None if mark is None else min(mark, len(chips)))


def _of_text(side: Side, char: int | None) -> Strip:
    text = side.text or ""
    chips = [Chip(piece) for piece in _PIECE.findall(text[:char])]
    if char is None:
        return Strip(side, chips, None)
    mark = len(chips)
    chips += [Chip(character, marked=True) for character in text[char : char + 1]]
    return Strip(side, chips + [Chip(piece) for piece in _PIECE.findall(text[char + 1 :])], mark)
