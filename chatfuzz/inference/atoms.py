"""A template's own text, cut where a marker could begin or end."""

from __future__ import annotations

import re

_MARKER = (
    r"<\|[^<>\n]{1,40}\|>|<<?[^<>\s]{1,48}>>?|\[\|[^\[\]\s]{1,30}\|\]|\[/?[A-Za-z][\w:]{1,30}\]"
    r"|[◁【][^\s▷】]{1,20}[▷】]"
)
_ATOM = re.compile(rf"{_MARKER}|\w+|.", re.DOTALL)
_IS_MARKER = re.compile(_MARKER)
_FILLERS = frozenset({"begin", "start", "end", "open", "close", "of"})


def atoms(text: str) -> list[str]:
    return _ATOM.findall(text)


def markers(text: str) -> list[str]:
    """The bracketed pieces. Whether one is a token is for the tokenizer to say."""
    return _IS_MARKER.findall(text)


def shared_start(*texts: str) -> str:
    return "".join(_shared([atoms(text) for text in texts]))


def shared_end(*texts: str) -> str:
    return "".join(reversed(_shared([atoms(text)[::-1] for text in texts])))


def _shared(lists: list[list[str]]) -> list[str]:
    shared = []
    for column in zip(*lists, strict=False):
        if len(set(column)) > 1:
            break
        shared.append(column[0])
    return shared


def is_pair(first: str, second: str) -> bool:
    """Whether two markers are the two ends of one block: the same words, spelt in two ways."""
    words = [set(re.findall(r"[^\W_]+", marker.lower())) - _FILLERS for marker in (first, second)]
    return first != second and bool(words[0]) and words[0] == words[1]
