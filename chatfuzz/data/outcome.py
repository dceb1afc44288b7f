"""What became of one case on one path: a prompt, or the reason why there is none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

FailureKind = Literal["refused", "rejected", "crashed", "syntax", "runaway"]
IGNORED = -100
"""The label of a token that is not trained."""


@dataclass(frozen=True)
class Example:
    """What a trainer's collator makes of one conversation, padding included."""

    input_ids: list[int]
    labels: list[int] | None = None
    attention_mask: list[int] | None = None

    @property
    def unpadded(self) -> slice:
        """From the first token that is attended to, to the last."""
        mask = self.attention_mask or []
        seen = [place for place, flag in enumerate(mask) if flag]
        whole = not seen or len(mask) != len(self.input_ids)
        return slice(0, len(self.input_ids)) if whole else slice(seen[0], seen[-1] + 1)

    @property
    def trained(self) -> list[int] | None:
        """The positions that have a label, counted without the padding."""
        if self.labels is None:
            return None
        return [place for place, label in enumerate(self.labels[self.unpadded]) if label != IGNORED]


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
    example: Example | None = None
    """Where an adapter gave labels or an attention mask too. `ids` are its IDs without the padding."""

    @property
    def prompt(self) -> str | list[int] | None:
        return self.text if self.ids is None else self.ids
