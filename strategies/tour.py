"""The cases that carry one leg of the tour through every code point and vocabulary entry."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from chatfuzz.data.case import Case
from chatfuzz.data.tour import SURROGATES, Leg
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import contains_any
from chatfuzz.strategies.hosts import Hosts, filled

_LONGEST = 1900
"""`loaders_agree` reads no further than 2,000 characters into a text."""
_LONGEST_SERVED = 250
"""A character may take four tokens, and a server's context may be short."""


def texts_of(subject: Subject, leg: Leg) -> list[str]:
    kind, span = leg
    longest = _LONGEST_SERVED if any(path.remote for path in subject.paths) else _LONGEST
    if kind == "point":
        return list(_joined([chr(n) for n in span if n not in SURROGATES], "", longest))
    reference, signs = subject.reference, subject.contract.signs
    # A decoder may take the space off the first entry of a text, so each is decoded after another.
    lead = reference.encode("a")
    start = len(reference.decode(lead))
    entries = {n: reference.decode([*lead, n])[start:] for n in span}
    markers = [n for n, text in entries.items() if n in reference.control_tokens or contains_any(text, signs)]
    # Beside a marker the rest of a text could not be judged.
    apart = [entries.pop(n) for n in markers]
    return [*_joined(list(entries.values()), "\n", longest), *_joined(apart, " ", longest)]


def vocabulary_size(subject: Subject) -> int:
    tokenizer: Any = subject.bundle.tokenizer
    return 0 if tokenizer is None else 1 + max(tokenizer.get_vocab().values(), default=-1)


def as_questions(hosts: Hosts, texts: list[str]) -> list[Case]:
    """Short enough for each tokenizer path."""
    return [filled(hosts.write("user"), "{} @ {}", text) for text in texts]


def in_every_field(hosts: Hosts, texts: list[str]) -> Iterator[Case]:
    return (filled(hosts.brief, "{} @ {}", text) for text in texts)


def _joined(pieces: list[str], joint: str, longest: int) -> Iterator[str]:
    start = size = 0
    for end, piece in enumerate(pieces):
        if size and size + len(piece) > longest:
            yield joint.join(pieces[start:end])
            start, size = end, 0
        size += len(piece) + len(joint)
    if pieces:
        yield joint.join(pieces[start:])
