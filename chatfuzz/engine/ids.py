"""A finding's id. It holds no text, line or family, so one fault has one id across seeds and templates."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from chatfuzz.data.results import Finding
from chatfuzz.engine.judge import violations
from chatfuzz.properties.base import Property, Violation
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.storage.regressions import Regression


class Signature(NamedTuple):
    property: str
    field: str
    damage: str
    path: str

    @classmethod
    def of(cls, name: str, source: Violation | Regression | Finding) -> Signature:
        return cls(name, source.field, str(source.damage), source.path)


def finding_id(signature: Signature, features: Iterable[str]) -> str:
    digest = hashlib.sha256("\n".join([*signature, *sorted(features)]).encode()).hexdigest()
    return f"{signature.property}-{digest[:8]}"


def alike(prop: Property, signature: Signature, rendering: Rendering) -> list[Violation]:
    """A case's violations of one signature."""
    return [found for found in violations(prop, rendering) if Signature.of(prop.name, found) == signature]


def merged(found: list[Violation]) -> Violation:
    """The first of several violations of one signature, with the extent of all."""
    extents = [violation.extent for violation in found if violation.extent]
    return replace(found[0], extent=frozenset[str]().union(*extents)) if found[1:] and extents else found[0]
