"""The two ways from messages to IDs agree."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, need_tokenizer
from chatfuzz.rendering.rendering import Rendering


@invariant(tokenizes=True)
def direct_equals_split(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Code that renders text and then encodes it gives the model other IDs than `apply_chat_template`."""
    need_tokenizer(rendering)
    tokens = contract.tokens
    direct = rendering.ids
    options = {"split_special_tokens": True} if tokens.split_special_tokens else {}
    split = rendering.subject.reference.encode(
        rendering.text, add_special_tokens=tokens.add_special_tokens, **options
    )
    if split == direct:
        return
    extra = len(split) - len(direct)
    added = extra > 0 and any(split[start : start + len(direct)] == direct for start in range(extra + 1))
    cause = "Encoding adds special tokens to the prompt" if added else "The IDs differ"
    yield Violation(
        "ids",
        Damage.SPECIAL_TOKENS_ADDED if added else Damage.DIFFERENT,
        f"{cause}: {len(split)} IDs on the declared split path, {len(direct)} directly.",
        actual=split,
        expected=direct,
        labels=("split", "direct"),
    )
