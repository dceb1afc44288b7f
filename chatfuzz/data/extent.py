"""How far one damage reaches: the places and the characters that it touches.

An id says what a fault is, and its extent how far it goes. An open regression excuses only what its extent
covers.
"""

from __future__ import annotations

import unicodedata
from collections import Counter

Extent = frozenset[str]

ANY_CHARACTER = "any character"
_POINT = "U+"
_CLASSES = {"L": "letter", "M": "mark", "N": "number", "P": "punctuation", "S": "symbol", "Z": "space"}
_MANY = 24
"""So many characters of a class are no list but a rule, such as a normal form or a range."""
_MANY_CLASSES = 3


def characters_between(old: str, new: str) -> Extent:
    """The characters that are gone. Where ASCII letters or digits go, the cause is not a character."""
    gone = [character for character in Counter(old) - Counter(new) if character not in " \t\r\n"]
    if any(character.isascii() and character.isalnum() for character in gone):
        return frozenset({ANY_CHARACTER})
    return frozenset(f"{_POINT}{ord(character):04X}" for character in gone)


def characters_in(extent: Extent) -> list[str]:
    return [chr(int(entry.removeprefix(_POINT), 16)) for entry in sorted(extent) if entry.startswith(_POINT)]


def of_characters(extent: Extent) -> Extent:
    return frozenset(entry for entry in extent if entry.startswith((_POINT, "any ")))


def _class_of(entry: str) -> str | None:
    if not entry.startswith(_POINT):
        return entry if entry.startswith("any ") else None
    category = unicodedata.category(chr(int(entry.removeprefix(_POINT), 16)))
    return f"any {_CLASSES.get(category[0], 'control')}"


def beyond(extent: Extent, covered: Extent) -> Extent:
    """The part of `extent` that is not covered."""
    return frozenset(
        entry
        for entry in extent - covered
        if not (name := _class_of(entry)) or covered.isdisjoint((name, ANY_CHARACTER))
    )


def joined(*extents: Extent) -> Extent:
    """Their union, with a class in place of many of its characters."""
    union = frozenset[str]().union(*extents)
    rules = {name for name, count in Counter(map(_class_of, union)).items() if name and count >= _MANY}
    rules |= {entry for entry in union if entry.startswith("any ")}
    if ANY_CHARACTER in rules or len(rules) >= _MANY_CLASSES:
        union, rules = union - rules, {ANY_CHARACTER}
    return beyond(union, frozenset(rules)) | rules


def is_of_characters(extent: Extent) -> bool:
    """Whether particular characters are the cause."""
    return ANY_CHARACTER not in extent and bool(of_characters(extent))
