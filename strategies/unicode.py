"""All of Unicode, by category, script and block.

`st.characters()` is not used: where its tables are not yet on disk, as in CI, they cost more than a run.
"""

from __future__ import annotations

import sys
import unicodedata
from array import array
from functools import cache

import regex
from hypothesis import strategies as st

# Every general category but the surrogates, which no UTF-8 request can hold.
_CATEGORIES = "Ll Lu Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
_SCRIPTS = """
Latin Cyrillic Greek Arabic Hebrew Han Hiragana Katakana Hangul Bopomofo Devanagari Bengali Gurmukhi Gujarati
Oriya Tamil Telugu Kannada Malayalam Sinhala Thai Lao Tibetan Myanmar Khmer Georgian Armenian Ethiopic
Mongolian Syriac Thaana Nko Tifinagh Cherokee Canadian_Aboriginal Yi Adlam Old_Turkic Braille Deseret
"""
_ROW = 16
"""Every block is a whole number of rows."""
_UNIFORM = ((0x3400, 0xA000), (0xAC00, 0xD7A0), (0xE000, 0xF900), (0x12000, 0x14680), (0x17000, 0x18D00))
"""Long stretches of one kind of character, such as ideographs."""


def _between(start: int, stop: int) -> str:
    return array("I", range(start, stop)).tobytes().decode(f"utf-32-{sys.byteorder[0]}e")


@cache
def _in_use() -> str:
    """The planes that have characters, and the edges of the private ones."""
    spans = ((0, 0xD800), (0xE000, 0x33500), (0xE0000, 0xE0200), (0xF0000, 0xF0010), (0x10FFF0, 0x110000))
    return "".join(_between(*span) for span in spans)


@cache
def characters_with(name: str) -> str:
    """The characters that have a Unicode property, such as `Lu`, `Thai` or `Block=Arrows`, in order."""
    try:
        found = "".join(regex.findall(rf"\p{{{name}}}+", _in_use()))
    except regex.error:
        found = ""
    if not found:
        raise ValueError(f"no character has the Unicode property {name!r}; try Lu, Thai or Block=Arrows")
    return found


@cache
def _rows() -> list[int]:
    """The first code point of each row in use, with only a few from the uniform stretches and far planes."""
    rows = [
        row
        for row in (*range(0, 0xD800, _ROW), *range(0xE000, 0x20000, _ROW), *range(0xE0000, 0xE01F0, _ROW))
        if (unicodedata.category(chr(row + 1)) != "Cn" or (row >= 0x1FA00 and row < 0x1FB00))
        and not (row % 0x200 and any(start <= row < stop for start, stop in _UNIFORM))
    ]
    return sorted([*rows, *range(0x20000, 0x110000, 0x8000)])


def places(count: int) -> st.SearchStrategy[int]:
    """An index below `count`, spread evenly, which `st.integers` is not over a wide range. Shrinks to 0."""
    return st.binary(min_size=3, max_size=3).map(lambda raw: int.from_bytes(raw) % count)


@st.composite
def _runs(draw: st.DrawFn, names: st.SearchStrategy[str]) -> str:
    characters = characters_with(draw(names))
    start = draw(places(len(characters)))
    return characters[start : start + draw(st.integers(1, 24))]


def unicode_text(*properties: str) -> st.SearchStrategy[str]:
    """Neighbouring characters that share one of these Unicode properties; by default any category or script.

    Shrinks towards the first character that has the first property.
    """
    for name in properties:
        characters_with(name)
    return _runs(st.sampled_from(properties)) if properties else by_category() | by_script() | by_block()


def by_category() -> st.SearchStrategy[str]:
    """Shrinks towards `a`."""
    return _runs(st.sampled_from(_CATEGORIES.split()))


def by_script() -> st.SearchStrategy[str]:
    """Shrinks towards `A`."""
    return _runs(st.sampled_from(_SCRIPTS.split()))


@st.composite
def by_block(draw: st.DrawFn) -> str:
    """Part of one row of any block. Shrinks towards one character, and to earlier blocks."""
    row = _rows()[draw(places(len(_rows())))]
    return _between(row + draw(st.integers(0, _ROW - 1)), row + _ROW)[: draw(st.integers(1, _ROW))]


def every_block() -> st.SearchStrategy[str]:
    """One character from each row of each block, some two thousand. Shrinks towards each row's first."""
    return st.integers(0, _ROW - 1).map(lambda column: "".join(chr(row + column) for row in _rows()))
