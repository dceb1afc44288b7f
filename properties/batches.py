"""Padding and truncation change nothing else."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Violation, invariant, need, need_tokenizer
from chatfuzz.rendering.batching import padded_batch
from chatfuzz.rendering.rendering import Rendering


@invariant(every=64, tokenizes=True)
def padding_changes_nothing(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A request gets another answer in a batch than alone, as when the mask hides EOS as padding."""
    need_tokenizer(rendering)
    case = rendering.case
    longer = [*case.messages[:-1], {**case.messages[-1]}]
    need(isinstance(longer[0].get("content"), str), "the first message has no plain text")
    longer[0] = {**longer[0], "content": longer[0]["content"] + " and some more words"}
    singles = [rendering.ids, rendering.variant(case.replace(messages=longer)).ids]
    for side in ("left", "right"):
        batch = padded_batch(rendering.subject.reference, case, [case.messages, longer], side)
        need(not isinstance(batch, Failure), "the tokenizer cannot pad")
        assert not isinstance(batch, Failure)
        for (row, mask), single in zip(batch, singles, strict=True):
            padding = [0] * (len(row) - len(single))
            wanted = padding + [1] * len(single) if side == "left" else [1] * len(single) + padding
            kept = [number for number, seen in zip(row, mask, strict=True) if seen]
            if kept != single or mask != wanted:
                message = (
                    f"Padded on the {side}, the row under its attention mask is not the single encoding."
                )
                yield Violation(
                    "ids", Damage.PADDED, message, actual=kept, expected=single, labels=("row", "single")
                )
                return


@invariant(once=True)
def truncation_gives_a_slice(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A prompt that is too long is cut silently; cut at its end, it no longer asks for an answer."""
    need_tokenizer(rendering)
    whole = rendering.ids
    need(rendering.case.mode == "answer" and len(whole) > 3, "no new answer is asked for")
    limit = len(whole) - 2
    cut = rendering.subject.reference.direct_ids(rendering.case, truncation=True, max_length=limit)
    need(isinstance(cut, list), "the tokenizer cannot truncate")
    assert isinstance(cut, list)
    labels = ("truncated", "whole")
    if cut == whole[:limit]:
        message = "With truncation=True the end of a long prompt is cut off, and the assistant start with it."
        yield Violation(
            "assistant", Damage.START_CUT, message, "warning", actual=cut, expected=whole, labels=labels
        )
    elif cut != whole[-limit:]:
        message = "Truncation gives something other than a slice of the whole prompt."
        yield Violation("ids", Damage.NOT_A_SLICE, message, actual=cut, expected=whole, labels=labels)
