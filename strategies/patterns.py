"""Strings that match a regular expression, in the dialects of Python, JSON Schema and tokenizers."""

from __future__ import annotations

import re
import warnings
from itertools import groupby

from hypothesis import strategies as st

from chatfuzz.strategies.unicode import characters_with

_PIECE = re.compile(
    r"\\([pP])\{([^}]+)\}|\\u\{([0-9a-fA-F]+)\}|\(\?<(?=[A-Za-z_])|\\.|\[\^?|\]|[+*?]\+", re.S
)


def python_pattern(source: str) -> str:
    r"""The same pattern for `re`, which lacks `\p{L}`, `\u{…}` and `(?<name>…)`."""
    in_set = False

    def translated(match: re.Match[str]) -> str:
        nonlocal in_set
        piece, sign, name, point = match[0], match[1], match[2], match[3]
        if name and not (in_set and sign == "P"):
            ranges = _ranges(characters_with(name))
            return ranges if in_set else f"[{'^' * (sign == 'P')}{ranges}]"
        if point:
            return re.escape(chr(int(point, 16)))
        if in_set or piece[0] == "[":
            in_set = piece != "]"
            return piece
        # Hypothesis cannot draw from a possessive repeat. What the plain one matches is a good guess.
        return "(?P<" if piece == "(?<" else piece[0] if piece[0] in "+*?" else piece

    return _PIECE.sub(translated, source)


def _ranges(characters: str) -> str:
    runs = (list(run) for _, run in groupby(enumerate(characters), lambda pair: ord(pair[1]) - pair[0]))
    return "".join(f"{re.escape(run[0][1])}-{re.escape(run[-1][1])}" for run in runs)


def matches(source: str, flags: int = 0) -> st.SearchStrategy[str]:
    r"""Text in which a pattern is found, with ASCII for `\d`, `\w` and `\s`. Shrinks towards the shortest.

    Raises ValueError if the pattern cannot be read.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            pattern = re.compile(python_pattern(source), flags & (re.I | re.M | re.S | re.X) | re.ASCII)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"the pattern {source!r} cannot be read: {error}") from None
    looks_around = re.search(r"\(\?<?=", source) is not None
    alphabet = st.characters(exclude_categories=["Cs"])
    return st.from_regex(pattern, fullmatch=not looks_around, alphabet=alphabet)
