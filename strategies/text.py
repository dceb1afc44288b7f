"""Text that templates, tokenizers and gateways get wrong."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache

from hypothesis import strategies as st

from chatfuzz.strategies.classes import CLASSES
from chatfuzz.strategies.forms import form

Text = st.SearchStrategy[str]

_KAZAKH = ("kazakh_cyrillic", "kazakh_latin", "kazakh_mixed")
_WEIGHTED = (*CLASSES, *_KAZAKH[:2] * 6, *_KAZAKH[2:] * 2)
_EDGES = ("", " ", "\n", "\n\n", "\t", "\r\n", "  ", "\u00a0", "\n ", " \n")
_BLANKS = ("", " ", "\n")
_SIZES = (30, 100, 300, 600, 2500, 9000)


@cache
def _forms_of(name: str) -> Text:
    return st.sampled_from(CLASSES[name])


@st.composite
def _pieces(draw: st.DrawFn, names: Text) -> str:
    chosen = draw(_forms_of(draw(names)))
    return draw(form(chosen)) if "‹" in chosen else chosen


@cache
def _characters() -> Text:
    """It can spell most other texts, so Hypothesis moves a failing one here and drops the rest of it."""
    written = {character for forms in CLASSES.values() for text in forms for character in text}
    return st.text(sorted(written.union(map(chr, (*range(0x180), *range(0x400, 0x500))))), min_size=1)


def texts(*classes: str, literals: Sequence[str] = (), blank: bool = True) -> Text:
    """Mixtures of the named `CLASSES` (by default all, Kazakh above all) and of a model's own `literals`.

    Shrinks towards `0`, and to the few characters that a failure needs. With named classes it shrinks towards
    one piece, the first of the first class.
    """
    if unknown := set(classes) - CLASSES.keys():
        raise ValueError(f"unknown text class {min(unknown)!r}; choose from {', '.join(CLASSES)}")
    return _texts(classes, tuple(literals), blank)


@lru_cache(maxsize=32)
def _texts(classes: tuple[str, ...], literals: tuple[str, ...], blank: bool) -> Text:
    piece = _pieces(st.sampled_from(classes or _WEIGHTED))
    edge, joint = st.sampled_from(_EDGES), st.sampled_from((" ", "\n", ""))
    several = st.lists(piece, min_size=1, max_size=4)
    mixture = st.builds(str.join, joint, several)
    lengthened = st.builds(lambda text, size: text * (1 + size // len(text)), piece, st.sampled_from(_SIZES))
    options = [
        piece,
        mixture,
        st.tuples(edge, piece, edge).map("".join),
        st.tuples(piece, joint, piece).map("".join),
    ]
    if literals:
        beside = st.just("") | piece
        options.append(st.tuples(beside, st.sampled_from(literals), beside).map("".join))
    rare = [mixture, piece, lengthened, *[st.sampled_from(_BLANKS)] * 2 * blank]
    options.append(st.sampled_from(rare).flatmap(lambda strategy: strategy))
    text = st.one_of(options if classes else [_characters(), *options])
    return text if blank else text.filter(lambda drawn: bool(drawn.strip()))


def kazakh() -> Text:
    """Kazakh in Cyrillic, in Latin, in the apostrophe spelling, and switching script in mid-word.

    Shrinks towards a greeting in Cyrillic.
    """
    return texts(*_KAZAKH, blank=False)


def vocabulary_text(pieces: Sequence[str]) -> Text:
    """Entries of a vocabulary, run together so that they may merge anew. Shrinks towards the first entry."""
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=12).map("".join)
