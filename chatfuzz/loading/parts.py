"""The two halves of a source. An override replaces one, which then need not be readable."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.loading.packaging import Packaging

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class Templates:
    named: dict[str, str]
    files: dict[str, Path]
    copies: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    for_processors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Vocabulary:
    special_tokens: dict[str, str] = field(default_factory=lambda: dict(STAND_INS))
    tokenizer: PreTrainedTokenizerBase | None = None
    files: dict[str, Path] = field(default_factory=dict)
    stop_ids: frozenset[int] | None = None
    encoders: dict[str, Callable[[str], list[int]]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    packaging: Packaging | None = None


class Parts(Protocol):
    def templates(self) -> Templates: ...

    def vocabulary(self) -> Vocabulary: ...
