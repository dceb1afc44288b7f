"""A template, a tokenizer and their configs, as loaded from a source."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.loading.files import head_of, reading
from chatfuzz.loading.gguf_header import MAGIC, read_header
from chatfuzz.loading.packaging import Packaging

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

STAND_INS = {"bos_token": "<|chatfuzz_bos|>", "eos_token": "<|chatfuzz_eos|>"}
"""What a template gets for its special tokens when no tokenizer or config names them."""


@dataclass(frozen=True)
class Pairing:
    """A template and a tokenizer that a user took from two sources."""

    template_source: str
    tokenizer_source: str
    own_templates: str
    """The text of the templates that came with the tokenizer, if any did."""
    mismatch: str | None = None
    """Why the two do not belong together, once that has been found."""


@dataclass(frozen=True)
class Bundle:
    source: str
    templates: dict[str, str]
    """By name. A single template is called `default`."""
    special_tokens: dict[str, str] = field(default_factory=lambda: dict(STAND_INS))
    tokenizer: PreTrainedTokenizerBase | None = None
    repository: str | None = None
    revision: str | None = None
    """The Hub commit that the files came from."""
    files: dict[str, Path] = field(default_factory=dict)
    """The artifacts that a lock pins, by a name that does not depend on the machine."""
    template_copies: dict[str, str] = field(default_factory=dict)
    """The default template as each file of the source stores it, by file name."""
    stop_ids: frozenset[int] | None = None
    """The IDs that end generation, where the source states them."""
    encoders: dict[str, Callable[[str], list[int]]] = field(default_factory=dict)
    """Other loaders of the same vocabulary, by name. None of them adds special tokens."""
    notes: tuple[str, ...] = ()
    """What a user should know about how the source was loaded, a sentence each."""
    packaging: Packaging | None = None
    """What the files beside the tokenizer state, where it came from a folder."""
    processor_templates: dict[str, str] = field(default_factory=dict)
    """What a processor would use, by file name, where that is not the tokenizer's default template."""
    pairing: Pairing | None = None

    @property
    def mismatch(self) -> str | None:
        return self.pairing.mismatch if self.pairing else None

    def hashes(self) -> dict[str, str]:
        """The SHA-256 of each of `files`. A GGUF file's covers its tokenizer and templates alone."""
        return {name: _sha256(path) for name, path in self.files.items()}

    def with_template(self, template: str) -> Bundle:
        return replace(self, templates={"default": template}, template_copies={}, processor_templates={})


def same_template(first: str, second: str) -> bool:
    """Jinja reads every line ending alike, and drops one at the very end."""
    return first.splitlines() == second.splitlines()


def _sha256(path: Path) -> str:
    if head_of(path).startswith(MAGIC):
        return read_header(path).sha256
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
