"""Edits to a template's text, and proposals made of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Proposal(NamedTuple):
    title: str
    """What it does, as the subject of a commit says it."""
    edits: Sequence[Edit]


def applied(source: str, edits: Iterable[Edit]) -> str:
    """An edit that lies inside an earlier one is left out."""
    pieces, done = [], 0
    for start, end, text in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
        if start >= done:
            pieces += [source[done:start], text]
            done = end
    return "".join(pieces) + source[done:]
