"""The prompts of a few usual conversations, for the properties that judge a model's files and not a case."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chatfuzz.loading.packaging import Packaging
from chatfuzz.properties.base import need_tokenizer, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import any_of
from chatfuzz.strategies.transitions import writer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_OUTLINES = (
    *("user", "user assistant user", "system user assistant", "user think+assistant"),
    *("tools user call", "tools user call result assistant"),
)


def tokenizer_of(rendering: Rendering) -> PreTrainedTokenizerBase:
    """The tokenizer, where it can be held to the template."""
    bundle = rendering.subject.bundle
    require(not bundle.mismatch, "the tokenizer is another model's")
    need_tokenizer(rendering)
    assert bundle.tokenizer is not None
    return bundle.tokenizer


def packaging_of(rendering: Rendering) -> Packaging:
    packaging = rendering.subject.bundle.packaging
    require(packaging, "the source has no config files")
    assert packaging is not None
    return packaging


def usual(rendering: Rendering, outline: str) -> Rendering | None:
    """None where the contract or the template turns the conversation down."""
    other = rendering.variant(writer(rendering.contract)(outline))
    return other.canonical if not other.refusal and isinstance(other.canonical.outcome, str) else None


def usual_prompts(rendering: Rendering) -> list[str]:
    """Shortest first. The case's own comes last, without its text, for markers that only it brings out."""
    others = [usual(rendering, outline) for outline in _OUTLINES]
    own = rendering.subject.prompt(rendering.twin.case) if not rendering.twin.switched else None
    return [other.text for other in others if other] + ([own] if isinstance(own, str) else [])


def tokens_in(rendering: Rendering, text: str) -> list[tuple[str, int]]:
    """Each added token that stands in a text, with its ID."""
    ids = {token: n for n, token in rendering.subject.reference.control_tokens.items() if token in text}
    return [(token, ids[token]) for token in any_of(tuple(ids)).findall(text)]


def listed(tokens: list[str]) -> str:
    names = list(map(repr, dict.fromkeys(tokens)))
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
