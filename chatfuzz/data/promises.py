"""What a gateway says of every prompt that it builds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

Place = Literal[
    "system", "user", "assistant", "reasoning", "call", "argument", "result", "schema", "document"
]
"""The groups of fields that a gateway may sanitise."""
PLACES: tuple[Place, ...] = get_args(Place)
PLACES_OF_ROLE: dict[str, tuple[Place, ...]] = {
    "system": ("system",),
    "developer": (),
    "user": ("user",),
    "assistant": ("assistant", "reasoning", "argument"),
    "tool": ("result",),
}


@dataclass(frozen=True)
class Promises:
    max_tokens: int | None = None
    sanitises: frozenset[Place] = frozenset()
    replaces_system: bool = False
    """A request's own system prompt is not meant to reach the model."""

    def __or__(self, other: Promises) -> Promises:
        return Promises(
            min(filter(None, (self.max_tokens, other.max_tokens)), default=None),
            self.sanitises | other.sanitises,
            self.replaces_system or other.replaces_system,
        )
