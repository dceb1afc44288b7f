"""A template and a tokenizer from two sources belong together."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, require
from chatfuzz.rendering.rendering import Rendering


@invariant(given="any", once=True)
def tokenizer_fits_template(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model was not trained on this format, so nothing about its tokens is held against the template."""
    pairing = rendering.subject.bundle.pairing
    require(pairing, "no tokenizer was taken from another source")
    assert pairing is not None
    if pairing.mismatch:
        message = (
            f"The template of {pairing.template_source} and the tokenizer of {pairing.tokenizer_source} "
            f"do not belong together: {pairing.mismatch}. "
            "Give the template's own tokenizer, or check the template alone."
        )
        yield Violation("tokenizer", Damage.OTHER_MODEL, message)
