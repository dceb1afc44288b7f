"""The prompts that a finding shows."""

from __future__ import annotations

from chatfuzz.data.results import Evidence, Side
from chatfuzz.engine.judge import given_to
from chatfuzz.properties.base import Property, Violation
from chatfuzz.rendering.batching import show_mask
from chatfuzz.rendering.evidence import evidence_of, side_of
from chatfuzz.rendering.rendering import NotApplicable, Rendering


def evidence_for(prop: Property, violation: Violation, rendering: Rendering) -> Evidence | None:
    """None where the case gives no prompt."""
    given = given_to(prop, rendering)
    rendering = rendering if isinstance(given, str) else given
    reference = rendering.subject.reference

    def side(label: str, prompt: str | list[int]) -> Side:
        if isinstance(prompt, str):
            return side_of(reference, label, prompt)
        decodable = reference.bundle.tokenizer is not None and all(0 <= number < 2**31 for number in prompt)
        return side_of(reference, label, reference.decode(prompt) if decodable else None, prompt)

    actual = rendering.outcome if violation.actual is None else violation.actual
    if not isinstance(actual, str | list):
        return None
    char = violation.char
    try:
        char = char if violation.twin_char is None else rendering.real_position(violation.twin_char)
    except NotApplicable:
        char = None
    paired = violation.expected is not None
    expected = None if violation.expected is None else side(violation.labels[1], violation.expected)
    label = violation.labels[0] if paired or violation.actual is not None else "prompt"
    shown = side(label, actual)
    shown.trained = violation.trained
    if violation.field == "mask":
        show_mask(shown, reference, rendering.case)
    return evidence_of(shown, expected, char)
