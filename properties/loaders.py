"""Each way of loading a model gives the same template and the same IDs."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import MESSAGE_KINDS
from chatfuzz.loading.bundle import same_template
from chatfuzz.loading.stated import TOKENIZER
from chatfuzz.properties.base import Violation, invariant, need, need_tokenizer, require
from chatfuzz.rendering.rendering import Rendering

_GENERATED = ("matrix", "sweep", "hypothesis")
_SHORT = 64
"""A text of this length is also encoded by itself, as the start of a prompt would be."""


@invariant(every=2)
def loaders_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Servers load different files of one repository, so the model gets other IDs than it was trained on."""
    need_tokenizer(rendering)
    reference = rendering.subject.reference
    encoders = rendering.subject.bundle.encoders
    require(encoders, "the source has one form of its vocabulary")
    # Loaders may differ on a space at the very start, and SentencePiece knows nothing of added tokens.
    texts = [field.text.strip() for field in rendering.twin.fields if field.kind in MESSAGE_KINDS]
    longest, judged = max(texts, key=len, default="")[:2000], False
    for name in encoders:
        tried = [longest]
        if name == TOKENIZER and rendering.case.origin not in _GENERATED:
            # The prompt itself tells whether a row is affected. Its texts then tell what is to blame.
            if reference.encode_with(name, rendering.text) != rendering.ids:
                tried = texts
            elif len(longest) > _SHORT:
                tried, judged = [], True
        for text in filter(None, tried):
            ids = reference.encode(text)
            if not reference.control_tokens.keys().isdisjoint(ids):
                continue
            judged = True
            if (other := reference.encode_with(name, text)) != ids:
                message = f"For {text[:60]!r}, AutoTokenizer gives {ids[:20]} and {name} gives {other[:20]}."
                kind = Damage.RAW_JSON if name.endswith(".json") else Damage.SENTENCEPIECE
                labels = ("AutoTokenizer", name)
                yield Violation("ids", kind, message, actual=ids, expected=other, labels=labels)
                break
    need(judged, "the case has no plain text")


@invariant(once=True)
def template_copies_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Tokenizers, processors and converters each read another copy, and so build different prompts."""
    copies = rendering.subject.bundle.template_copies
    require(len(copies) > 1, "the source stores one copy of its template")
    (first, text), *others = copies.items()
    for name, other in others:
        if not same_template(other, text):
            yield Violation(
                "template", Damage.COPIES_DIFFER, f"The template in {name} is not the one in {first}."
            )
