"""A prompt as a report shows it: text, IDs, readable tokens and the place to look at."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from chatfuzz.data.results import Evidence, Side

if TYPE_CHECKING:
    from chatfuzz.loading.reference import Reference

_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_SURROGATE = re.compile("[\ud800-\udfff]")

# Byte-level vocabularies spell a printable byte as itself, and number the others from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


def side_of(reference: Reference, label: str, text: str | None, ids: Sequence[int] | None = None) -> Side:
    """Describe one prompt. Without `ids`, the text is encoded if there is a tokenizer."""
    if reference.bundle.tokenizer is None:
        return Side(label=label, text=text, ids=None if ids is None else list(ids))
    if ids is None:
        if text is None or _SURROGATE.search(text):  # No tokenizer takes half a surrogate pair.
            return Side(label=label, text=text)
        ids = reference.encode(text)
    anchor = reference.encode("a")[-1:]
    texts = {number: _token_text(reference, number, anchor) for number in set(ids)}
    return Side(
        label=label,
        text=text,
        ids=list(ids),
        tokens=[texts[number] for number in ids],
        special=[place for place, number in enumerate(ids) if number in reference.control_tokens],
    )


def evidence_of(actual: Side, expected: Side | None = None, char: int | None = None) -> Evidence:
    """Point at the first difference between two sides, or else at `char`, the place of the damage."""
    token = None
    if expected is not None:
        token = first_difference(actual.ids, expected.ids)
        differing = first_difference(actual.text, expected.text)
        char = char if differing is None else differing
    if token is None and char is not None:
        token = token_at(actual, char)
    return Evidence(actual=actual, expected=expected, char=char, token=token)


def first_difference(left: Sequence[object] | None, right: Sequence[object] | None) -> int | None:
    """None if the two are equal, or if one is unknown."""
    if left is None or right is None or left == right:
        return None
    pairs = enumerate(zip(left, right, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(left), len(right)))


def shared_length(left: str, right: str) -> int:
    """How many characters two texts have in common at their start."""
    difference = first_difference(left, right)
    return len(left) if difference is None else difference


def token_at(side: Side, char: int) -> int | None:
    """The token that holds a character of the text; past the end, the number of tokens."""
    if side.text is None or side.tokens is None:
        return None
    text = _utf8(side.text)
    goal = len(_utf8(side.text[:char]))
    special = set(side.special)
    end = anchored = 0
    for place, token in enumerate(side.tokens):
        piece = _bytes_of(token)
        if place in special:
            # Control tokens are never normalised, so they undo any drift. One that the text lacks was added.
            found = text.find(piece, anchored, end + len(piece) + (end - anchored) * 2 + 8)
            if found >= 0:
                end = anchored = found + len(piece)
        elif piece.startswith(b" ") and not text.startswith(b" ", end):
            end += len(piece) - 1  # SentencePiece's dummy prefix.
        else:
            end += len(piece)
        if end > goal:
            return place
    return len(side.tokens)


def _token_text(reference: Reference, number: int, anchor: list[int]) -> str:
    """A token's text. Bytes that are only part of a character are written as `<0xD2>`."""
    if number in reference.control_tokens:
        return reference.control_tokens[number]
    tokenizer = reference.bundle.tokenizer
    assert tokenizer is not None
    try:
        piece = tokenizer.convert_ids_to_tokens(number)
    except (IndexError, OverflowError, TypeError):  # An adapter can return any number.
        piece = None
    if not isinstance(piece, str):
        return "<not in the vocabulary>"
    # Decoded alone, a SentencePiece token would lose its leading space.
    text = reference.decode([*anchor, number]).removeprefix(reference.decode(anchor))
    if "\ufffd" not in text or "\ufffd" in piece:
        return text
    if _BYTE.fullmatch(piece) or not set(piece) <= _BYTE_OF.keys():
        return piece
    text = bytes(_BYTE_OF[character] for character in piece).decode("utf-8", "surrogateescape")
    return _SURROGATE.sub(lambda match: f"<0x{ord(match[0]) & 0xFF:02X}>", text)


def _bytes_of(token: str) -> bytes:
    parts = _BYTE.split(token)
    return b"".join(bytes.fromhex(part) if odd % 2 else _utf8(part) for odd, part in enumerate(parts))


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
