"""Ask one property about one rendering."""

from __future__ import annotations

from dataclasses import replace

from chatfuzz.properties.base import Property, Violation
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.serving.served import Served


def given_to(prop: Property, rendering: Rendering) -> Rendering | str:
    """The rendering that the property judges, or the reason why there is none."""
    if prop.given == "any":
        return rendering
    if rendering.refusal is not None:
        return "the contract refuses the case"
    if prop.given == "accepted":
        return rendering
    canonical = rendering.canonical
    return canonical if isinstance(canonical.outcome, str) else "the template gave no prompt"


def judge(prop: Property, rendering: Rendering) -> list[Violation]:
    """Raises NotApplicable, unless the property had already found something."""
    found: list[Violation] = []
    rendering.read = None
    try:
        found.extend(prop.check(rendering, rendering.contract) or ())
    except NotApplicable:
        if not found:
            raise
    except AssertionError as error:
        if prop.check.__module__.startswith("chatfuzz."):
            raise
        found.append(Violation("request", "assertion", str(error) or "An assertion failed."))
    return [_of_adapter(v, rendering.read) for v in found] if found and rendering.read else found


def _of_adapter(violation: Violation, served: Served) -> Violation:
    if violation.path != "reference":
        return violation
    if violation.actual is None:
        violation = replace(violation, actual=served.reply.prompt, labels=("adapter", violation.labels[1]))
    return replace(violation, path="adapter")


def violations(prop: Property, rendering: Rendering) -> list[Violation]:
    """What the property finds; nothing where it does not apply."""
    given = given_to(prop, rendering)
    try:
        return [] if isinstance(given, str) else judge(prop, given)
    except NotApplicable:
        return []
