"""One way in which two prompts, or a written and a parsed turn, differ."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from chatfuzz.data.damage import Damage
from chatfuzz.data.extent import Extent

Level = Literal["outcome", "text", "ids", "calls", "mask"]


@dataclass(frozen=True)
class Difference:
    damage: Damage
    detail: str = ""
    about: str = ""
    """What a `{}` in the damage stands for."""
    level: Level = "text"
    what: str = ""
    """Exactly what changed, without the case's own text, where the damage alone does not say."""
    places: tuple[str, ...] = ("",)
    """Two differences of one name are the same if they share any of these."""
    implies: tuple[str, ...] = ()
    """The names of further differences that this one accounts for."""
    extent: Extent = frozenset()
    of_white_space: bool = False
    """Nothing but white space differs."""

    @property
    def label(self) -> str:
        """The damage as a finding's id has it."""
        return self.damage.format(self.about) if self.about else self.damage

    @property
    def name(self) -> str:
        return self.what or str(self.label)

    @property
    def sentence(self) -> str:
        return f"{self.label}: {self.detail or f'the prompt {self.damage.message}'}"

    @property
    def keys(self) -> set[tuple[str, str, str]]:
        return {(self.level, self.name, place) for place in self.places}

    @property
    def explains(self) -> set[tuple[str, str, str]]:
        return self.keys | {(self.level, name, "") for name in self.implies}
