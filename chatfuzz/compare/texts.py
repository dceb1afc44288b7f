"""Ways in which two texts can be nearly the same, and where they are not."""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import regex
from rapidfuzz.distance import Indel

from chatfuzz.data.damage import Damage

MARKER = regex.compile(r"<[^<>\s]{1,48}>|\[/?[A-Z_]{3,24}\]")
_WORD = regex.compile(rf"{MARKER.pattern}|\s+|[^\s<\[]+|.")
_ESCAPE = regex.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrtbf]))?")
_SHORT_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_INVISIBLE = regex.compile(r"(?![\t\n\r])[\p{Cc}\p{Cf}\p{Variation_Selector}]")
_LOOK_ALIKES = str.maketrans("‘’‚‛ʼʻ`“”„«»–—", "'''''''\"\"\"\"\"--")
_NUMBER = regex.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_BEYOND_ASCII = regex.compile(r"[^\x00-\x3e\x40-\x7f]+")


def _unescaped(text: str) -> str:
    for _ in range(3):
        text = html.unescape(text)
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _SHORT_ESCAPES.get(m[2], ""), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _normalised(text: str) -> str:
    text = unicodedata.normalize("NFKD", _INVISIBLE.sub("", text))
    return text.lower() if text.isascii() else text.translate(_LOOK_ALIKES).casefold()


FOLDS: dict[Damage, Callable[[str], str]] = {
    Damage.TEXT_ESCAPED: _unescaped,
    Damage.TEXT_NORMALISED: _normalised,
    Damage.NUMBER_CHANGED: lambda text: _NUMBER.sub("0", text),
    # With the question marks that a lossy encoding leaves behind.
    Damage.CORRUPTED: lambda text: _BEYOND_ASCII.sub("", text),
    Damage.WHITE_SPACE: lambda text: "".join(text.split()),
}
"""Each kind of damage to text, with the function that makes it invisible, in the order of application."""


def folded(text: str, kinds: Sequence[Damage] = tuple(FOLDS)) -> str:
    for kind, fold in FOLDS.items():
        if kind in kinds:
            text = fold(text)
    return text


def text_damage(old: str, new: str, *, prefer_white_space: bool) -> list[Damage] | None:
    """The fewest kinds of damage that turn one text into the other; None if they are not enough."""
    if old == new:
        return []
    if folded(old) != folded(new):
        # Normalising may make a backslash or an ampersand, which then reads as an escape.
        return [Damage.TEXT_NORMALISED] if _normalised(old) == _normalised(new) else None
    # A no-break space that became a space is either; the kind that is dropped last is the one that stays.
    order = [Damage.CORRUPTED, Damage.NUMBER_CHANGED, Damage.TEXT_ESCAPED, Damage.TEXT_NORMALISED]
    order.insert(len(order) if prefer_white_space else 0, Damage.WHITE_SPACE)
    needed = list(order)
    for kind in order:
        rest = [other for other in needed if other != kind]
        if folded(old, rest) == folded(new, rest):
            needed = rest
    return needed


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def distance(old: Sequence[str], new: Sequence[str]) -> int:
    """Insertions and deletions."""
    return Indel.distance(old, new)


def hunks(old_text: str, new_text: str) -> Iterator[tuple[str, str]]:
    """The pairs of passages that differ."""
    old, new = words(old_text), words(new_text)
    spans: list[list[int]] = []
    for tag, start, end, new_start, new_end in Indel.opcodes(old, new).as_list():
        if tag == "equal":
            continue
        spans.append([start, end, new_start, new_end])
        # A space or a bracket that happens to match in the middle of a changed passage does not split it.
        while len(spans) > 1 and spans[-1][0] - spans[-2][1] <= min(map(_size, spans[-2:])):
            last = spans.pop()
            spans[-1][1::2] = last[1::2]
    for start, end, new_start, new_end in spans:
        yield "".join(old[start:end]), "".join(new[new_start:new_end])


def _size(span: list[int]) -> int:
    return max(span[1] - span[0], span[3] - span[2])


def change(old: str, new: str) -> str:
    if not new:
        return f"{quoted(old)} is missing"
    return f"{quoted(old)} became {quoted(new)}" if old else f"{quoted(new)} was added"


def quoted(value: object, limit: int = 80) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-limit // 2 :]}"
