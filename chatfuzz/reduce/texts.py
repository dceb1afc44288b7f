"""Reduce the text of a failing case: placeholders where any text will do, and the least of what matters."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from chatfuzz.data.case import Case
from chatfuzz.data.fields import NAME_KINDS, Field, fields_of, rewrite

Attempt = Callable[[Case], bool]
"""Takes the case in place of the current one if it still fails, and says whether it did."""

_LETTERS = {
    "system": "S",
    "developer": "S",
    "user": "U",
    "assistant": "A",
    "result": "R",
    "reasoning": "T",
    "argument": "V",
    "tool_description": "D",
    "parameter_description": "P",
    "choice": "E",
    "other": "N",
    "document_title": "H",
    "document": "B",
    "call_id": "call",
    "tool_name": "f",
    "call_name": "f",
    "parameter": "k",
    "argument_key": "k",
}
PLACEHOLDER = re.compile(r"[SUARTVDPENHBXfk]\d{1,3}|call\d{5}|functions\.f\d+:\d+")

# The plainest text of each class, in the order of their features.
_LADDER = (
    *(
        "x",
        "X",
        "x y",
        "x.",
        "x\ny",
        "x\r\ny",
        "x\n\ny",
        "x  y",
        "x  1",
        "x\ty",
        " x",
        "x ",
        "\nx",
        "\n x",
        " \nx",
        "x\n",
    ),
    *('"', "\\", "<", "&", "'", "ә", "Ә", "\x00"),
)
_MOST_CUTS = 300


def _unit(field: Field) -> tuple[str, str]:
    """Equal names, and equal texts of one kind, change together: their being equal may be what matters."""
    return _LETTERS[field.kind], field.text


def with_placeholders(case: Case, ids: str, only: Callable[[Field], bool], *, distinct: bool = False) -> Case:
    counts: Counter[str] = Counter()
    known: dict[tuple[str, str], str] = {}
    name = "f1"

    def visit(field: Field) -> str:
        nonlocal name
        unit = _unit(field)
        if distinct and field.kind == "call_name" and unit not in known and counts["f"] and case.tools:
            known[unit] = "f1"  # A call of a tool that is no longer listed becomes one of the first.
        if field.text and only(field) and (unit not in known or (distinct and field.kind not in NAME_KINDS)):
            counts[unit[0]] += 1
            number = counts[unit[0]]
            known[unit] = f"{unit[0]}{number}"
            if field.kind == "call_id":
                known[unit] = (
                    f"functions.{name}:{number - 1}" if ids == "name_and_index" else f"call{number:05d}"
                )
        text = known.get(unit, field.text)
        name = text if field.kind == "call_name" else name
        return text

    return rewrite(case, visit)


def residue(case: Case) -> list[Field]:
    """The fields that still hold text of their own."""
    fields = {_unit(f): f for f in fields_of(case) if f.text and not PLACEHOLDER.fullmatch(f.text)}
    return list(fields.values())


def simplify_texts(current: Callable[[], Case], attempt: Attempt, ids: str) -> None:
    if attempt(with_placeholders(current(), ids, lambda field: True, distinct=True)):
        return
    pending = [[_unit(field) for field in residue(current())]]
    while pending:
        units = pending.pop()
        if not attempt(_replacing(current(), ids, set(units))) and len(units) > 1:
            pending += [units[: len(units) // 2], units[len(units) // 2 :]]
    for field in residue(current()):
        _shrink(field, current, attempt)


def _replacing(case: Case, ids: str, units: set[tuple[str, str]]) -> Case:
    return with_placeholders(case, ids, lambda f: _unit(f) in units or bool(PLACEHOLDER.fullmatch(f.text)))


def _shrink(field: Field, current: Callable[[], Case], attempt: Attempt) -> None:
    text = field.text

    def becomes(new: str) -> bool:
        nonlocal text
        unit = (_LETTERS[field.kind], text)
        if new != text and attempt(rewrite(current(), lambda f: new if _unit(f) == unit else f.text)):
            text = new
            return True
        return False

    for rung in _LADDER if field.kind not in NAME_KINDS else ():
        if rung == text or becomes(rung):
            return
    if len(text) > 8:
        becomes("x" * len(text))
    if len(set(text)) == 1:
        low, high, letter = 0, len(text), text[0]
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if becomes(letter * middle) else (middle, high)
        return
    _cut(lambda: text, becomes)
    # What is left of a word may have to be there, but need not be that word.
    if field.kind not in NAME_KINDS:
        for word in dict.fromkeys(re.findall(r"[^\W_]+", text)[:20]):
            becomes(re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", "x" * len(word), text))
        for place in range(len(text)) if len(text) <= 40 else ():
            if not (text[place].isascii() and text[place].isalnum()):
                becomes(f"{text[:place]}x{text[place + 1 :]}")


def _cut(text: Callable[[], str], becomes: Callable[[str], bool]) -> None:
    size, cuts = max(1, len(text()) // 2), 0
    while size and cuts < _MOST_CUTS:
        start = 0
        while start < len(text()) and cuts < _MOST_CUTS:
            cuts += 1
            shorter = text()[:start] + text()[start + size :]
            # White space that a cut lays bare would be a new feature.
            if not any(becomes(left) for left in dict.fromkeys((shorter, shorter.strip())) if left):
                start += size
        size //= 2
