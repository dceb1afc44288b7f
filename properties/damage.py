"""Turns alignment's damage into violations, for the properties that each judge some kinds of field."""

from __future__ import annotations

from collections.abc import Container, Iterator

from chatfuzz.properties.base import Violation
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import contains_any

_WORDING = {
    "lost": "is silently dropped",
    "duplicated": "is shown too often",
    "trimmed": "loses white space at an edge, which the contract does not declare",
    "truncated": "is cut short",
    "altered": "is changed",
    "normalised": "is Unicode-normalised",
    "unescaped": "stands unescaped between quotes, which breaks the syntax around it",
    "escaped": "is escaped as JSON, which the contract does not declare",
    "escaped_twice": "is escaped twice",
    "ascii_escaped": "reaches the model as \\u escapes",
    "html_escaped": "is HTML-escaped",
    "python_repr": "is written as a Python repr",
    "reframed": "changes what the template writes around it",
}
_GROUPS = {
    "argument_key": "argument",
    "call_name": "call",
    "call_id": "call",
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
        if damage.kind == "reframed" and subject.inferred and _is_tested(rendering):
            continue
        message = f"The {field.kind.replace('_', ' ')} text {field.text[:60]!r} {_WORDING[damage.kind]}"
        if damage.shown and damage.kind != "reframed":
            message += f": the prompt has {damage.shown[:80]!r}"
        expected = None
        if damage.shown and damage.wanted:
            text = rendering.text
            expected = text[: damage.char] + damage.wanted + text[damage.char + len(damage.shown) :]
        at = field.message if field.message >= 0 else None
        kind = _GROUPS.get(field.kind, field.kind)
        yield Violation(kind, damage.kind, f"{message}.", at=at, char=damage.char, expected=expected)


def _is_tested(rendering: Rendering) -> bool:
    """Whether the case holds a string that the template looks for, and so may answer to on purpose."""
    analysis = rendering.subject.analysis
    texts = [field.text for field in rendering.twin.fields]
    return any(contains_any(text, analysis.searched) or text.strip() in analysis.compared for text in texts)
