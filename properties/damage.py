"""Turns alignment's damage into violations, for the properties that each judge some kinds of field."""

from __future__ import annotations

from collections.abc import Container, Iterator

from chatfuzz.properties.base import Violation
from chatfuzz.rendering.rendering import Rendering

_WORDING = {
    "lost": "is silently dropped",
    "trimmed": "loses white space at an edge, which the contract does not declare",
    "laid_out": "has its white space changed, which the contract does not declare",
    "truncated": "is cut short",
    "altered": "is changed",
    "normalised": "is Unicode-normalised",
    "unescaped": "stands unescaped between quotes, which breaks the syntax around it",
    "escaped": "is escaped as JSON, which the contract does not declare",
    "escaped_twice": "is escaped twice",
    "ascii_escaped": "reaches the model as \\u escapes",
    "html_escaped": "is HTML-escaped",
    "python_repr": "is written as a Python repr",
}
_GROUPS = {
    "argument_key": "argument",
    "call_name": "call",
    "call_id": "call",
    "developer": "system",
    "document_title": "document",
    **dict.fromkeys(
        ("tool_name", "tool_description", "parameter", "parameter_description", "choice"), "schema"
    ),
}


def damage_in(rendering: Rendering, kinds: Container[str]) -> Iterator[Violation]:
    subject = rendering.subject
    for damage in rendering.alignment.damage:
        field = damage.field
        if field.kind not in kinds or (
            damage.kind == "trimmed" and subject.inferred and field.kind != "argument"
        ):
            continue
        message = f"The {field.kind.replace('_', ' ')} text {field.text[:60]!r} {_WORDING[damage.kind]}"
        if damage.shown:
            message += f": the prompt has {damage.shown[:80]!r}"
        expected = None
        if damage.shown and damage.wanted:
            text = rendering.text
            expected = text[: damage.char] + damage.wanted + text[damage.char + len(damage.shown) :]
        at = field.message if field.message >= 0 else None
        kind = _GROUPS.get(field.kind, field.kind)
        yield Violation(kind, damage.kind, f"{message}.", at=at, char=damage.char, expected=expected)
