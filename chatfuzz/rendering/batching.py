"""The reference's batched and masked encodings."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

from chatfuzz.data.case import Case, Message
from chatfuzz.data.results import Side
from chatfuzz.loading.reference import Failure, Reference


def padded_batch(
    reference: Reference, case: Case, conversations: list[list[Message]], side: str
) -> list[tuple[list[int], list[int]]] | Failure:
    """Each row with its attention mask. EOS is the padding, as it is wherever a model has no pad token."""
    tokenizer = reference.bundle.tokenizer
    assert tokenizer is not None
    pad = tokenizer.pad_token
    tokenizer.pad_token = tokenizer.eos_token or pad
    try:
        batch = reference.apply(
            case.replace(messages=conversations),
            padding=True,
            return_dict=True,
            tokenizer_kwargs={"padding_side": side, "return_attention_mask": True},
        )
    finally:
        tokenizer.pad_token = pad
    if isinstance(batch, Failure):
        return batch
    return list(zip(batch["input_ids"], batch["attention_mask"], strict=True))


class Mask(NamedTuple):
    """Which characters of a prompt are trained on."""

    text: str
    marked: bytearray
    """Those that `{% generation %}` blocks write."""
    trained: bytearray
    """Those of the masked tokens, which may reach a little further."""

    def covered(self, start: int, end: int) -> str:
        return "".join(self.text[n] for n in range(start, end) if self.marked[n] and self.trained[n])

    def left_out(self, start: int, end: int) -> str:
        """Tokenizers leave white space out of a token's offsets, so it does not count."""
        return "".join(self.text[n] for n in range(start, end) if not self.trained[n]).strip()


def mask_of(reference: Reference, case: Case, text: str) -> Mask | Failure:
    """By the mask of the tokens themselves, where there is a tokenizer."""
    spans = reference.generation_spans(case)
    if isinstance(spans, Failure):
        return spans
    tokenizer, marked = reference.bundle.tokenizer, flags_of(len(text), spans)
    if tokenizer is None or not tokenizer.is_fast:
        return Mask(text, marked, marked)
    offsets = {"return_offsets_mapping": True}
    encoding = reference.apply(
        case, return_dict=True, return_assistant_tokens_mask=True, tokenizer_kwargs=offsets
    )
    if isinstance(encoding, Failure):
        return encoding
    return Mask(
        text, marked, flags_of(len(text), compress(encoding["offset_mapping"], encoding["assistant_masks"]))
    )


def show_mask(side: Side, reference: Reference, case: Case) -> None:
    """Add the template's mask, if it has one, to the reference's prompt for a case."""
    side.mask = reference.mask(case)
    if side.mask is not None and side.ids is not None:
        encoding = reference.apply(case, return_dict=True, return_assistant_tokens_mask=True)
        if not isinstance(encoding, Failure) and encoding["input_ids"] == side.ids:
            side.trained = [place for place, flag in enumerate(encoding["assistant_masks"]) if flag]


def flags_of(length: int, spans: Iterable[tuple[int, int]]) -> bytearray:
    flags = bytearray(length)
    for start, end in spans:
        flags[start:end] = b"\1" * (end - start)
    return flags
