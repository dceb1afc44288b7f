"""Each way of loading a model gives the same template and the same IDs."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import MESSAGE_KINDS
from chatfuzz.loading.bundle import same_template
from chatfuzz.properties.base import Violation, invariant, need, need_tokenizer, require
from chatfuzz.rendering.rendering import Rendering


@invariant(every=2)
def loaders_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Servers load different files of one repository, so the model gets other IDs than it was trained on."""
    need_tokenizer(rendering)
    reference = rendering.subject.reference
    encoders = rendering.subject.bundle.encoders
    require(encoders, "the source has one form of its vocabulary")
    texts = [field.text.strip() for field in rendering.twin.fields if field.kind in MESSAGE_KINDS]
    # Loaders may differ on a space at the very start, and SentencePiece knows nothing of added tokens.
    text = max(texts, key=len, default="")[:2000]
    ids = reference.encode(text)
    need(text and reference.control_tokens.keys().isdisjoint(ids), "the case has no plain text")
    for name, encode in encoders.items():
        if (other := encode(text)) != ids:
            message = f"For {text[:60]!r}, AutoTokenizer gives {ids[:20]} and {name} gives {other[:20]}."
            kind = Damage.RAW_JSON if name.endswith(".json") else Damage.SENTENCEPIECE
            yield Violation("ids", kind, message, actual=ids, expected=other, labels=("AutoTokenizer", name))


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
