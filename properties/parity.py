"""The two ways from messages to IDs agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, need, need_tokenizer
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import any_of


@invariant(tokenizes=True)
def direct_equals_split(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Code that renders text and then encodes it gives the model other IDs than `apply_chat_template`."""
    need_tokenizer(rendering)
    tokens, reference = contract.tokens, rendering.subject.reference
    direct, text = rendering.ids, rendering.text
    if tokens.add_special_tokens or tokens.split_special_tokens:
        options = {"split_special_tokens": True} if tokens.split_special_tokens else {}
        how, split = (
            "the declared split path",
            reference.encode(text, add_special_tokens=tokens.add_special_tokens, **options),
        )
    else:
        how, split = _as_a_server(rendering)
    if split == direct:
        return
    extra = len(split) - len(direct)
    added = extra > 0 and any(split[start : start + len(direct)] == direct for start in range(extra + 1))
    cause = "Encoding adds special tokens to the prompt" if added else "The IDs differ"
    yield Violation(
        "ids",
        Damage.SPECIAL_TOKENS_ADDED if added else Damage.DIFFERENT,
        f"{cause}: {len(split)} IDs by {how}, {len(direct)} directly.",
        actual=split,
        expected=direct,
        labels=("split", "direct"),
    )


def _as_a_server(rendering: Rendering) -> tuple[str, list[int]]:
    """The text's IDs from the vocabulary alone, without the settings that only transformers reads.

    How plain text is split is for `loaders_agree` to judge, so this is about the markers and what touches
    them.
    """
    reference, text, direct = rendering.subject.reference, rendering.text, rendering.ids
    controls = reference.control_tokens
    markers = rendering.subject.learnt(_as_a_server, lambda: any_of(tuple(controls.values())))
    if "tokenizer.json" in rendering.subject.bundle.encoders:
        raw = partial(reference.encode_with, "tokenizer.json")
        split = raw(text)
        if split == direct or [n for n in split if n in controls] != [n for n in direct if n in controls]:
            return "tokenizer.json", split
        plain = markers.sub("x", text).strip()
        need(raw(plain) == reference.encode(plain), "the loaders split plain text differently")
        return "tokenizer.json", split
    written, kept = Counter(markers.findall(text)), Counter(controls[n] for n in direct if n in controls)
    if written <= kept:
        return "the vocabulary", direct
    numbers = {token: number for number, token in controls.items()}
    pieces = (
        [numbers[piece]] if piece in numbers else reference.encode(piece) for piece in markers.split(text)
    )
    return "looking each marker up in the vocabulary", list(chain.from_iterable(pieces))
