"""Turns alignment's damage into violations, for the properties that each judge some kinds of field."""

from __future__ import annotations

from collections.abc import Container, Iterator

from chatfuzz.data.damage import Damage
from chatfuzz.data.extent import characters_between
from chatfuzz.data.fields import GROUPS
from chatfuzz.properties.base import Violation
from chatfuzz.rendering.rendering import Rendering


def damage_in(rendering: Rendering, kinds: Container[str]) -> Iterator[Violation]:
    subject = rendering.subject
    for damage in rendering.alignment.damage:
        field = damage.field
        if field.kind not in kinds or (
            damage.kind == Damage.TRIMMED and subject.inferred and field.kind != "argument"
        ):
            continue
        message = f"The {field.kind.replace('_', ' ')} text {field.text[:60]!r} {damage.kind.message}"
        if damage.shown:
            message += f": the prompt has {damage.shown[:80]!r}"
        expected = None
        if damage.shown and damage.wanted:
            text = rendering.text
            expected = text[: damage.char] + damage.wanted + text[damage.char + len(damage.shown) :]
        at = field.message if field.message >= 0 else None
        kind = GROUPS.get(field.kind, field.kind)
        by_character = damage.kind in (Damage.ALTERED, Damage.NORMALISED)
        extent = characters_between(damage.wanted, damage.shown) if by_character else frozenset()
        yield Violation(
            kind,
            damage.kind,
            f"{message}.",
            at=at,
            char=damage.char,
            expected=expected,
            extent=extent,
        )
