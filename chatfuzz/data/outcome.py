"""What became of one case on one path: a prompt, or the reason why there is none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

FailureKind = Literal["refused", "rejected", "crashed", "syntax", "runaway"]


@dataclass(frozen=True)
class Outcome:
    """IDs, text, both, or a refusal."""

    ids: list[int] | None = None
    text: str | None = None
    refusal: str | None = None
    kind: FailureKind = "refused"
    line: int | None = None
    """The template's line that gave no prompt."""
    too_long: bool = False
    """The refusal is a server's context limit, which says nothing about how it builds prompts."""

    @property
    def prompt(self) -> str | list[int] | None:
        return self.text if self.ids is None else self.ids
