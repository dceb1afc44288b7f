"""The reference's batched and masked encodings."""

from __future__ import annotations

from chatfuzz.data.case import Case, Message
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


def trained_text(reference: Reference, case: Case, text: str) -> list[str] | Failure:
    """The stretches that `{% generation %}` marks: by the mask itself where there is a tokenizer."""
    tokenizer = reference.bundle.tokenizer
    if tokenizer is None or not tokenizer.is_fast:
        spans = reference.generation_spans(case)
        return spans if isinstance(spans, Failure) else [text[start:end] for start, end in spans]
    encoding = reference.apply(case, return_dict=True, return_assistant_tokens_mask=True)
    if isinstance(encoding, Failure):
        return encoding
    runs: list[list[int]] = [[]]
    for number, masked in zip(encoding["input_ids"], encoding["assistant_masks"], strict=True):
        if masked:
            runs[-1].append(number)
        elif runs[-1]:
            runs.append([])
    return [reference.decode(run) for run in runs if run]
