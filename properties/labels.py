"""An adapter's `labels` train what the model must generate, and its `attention_mask` hides only padding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.outcome import IGNORED, Example
from chatfuzz.properties.base import NotApplicable, Violation, invariant, need, need_tokenizer, require
from chatfuzz.properties.loss_mask import misfits
from chatfuzz.rendering.labelled import Labelled
from chatfuzz.rendering.located import Anchor
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import answer_end
from chatfuzz.serving.parity import Parity

_SIDES = ("adapter", "")


def _example(rendering: Rendering, key: str) -> tuple[Example, list[int]]:
    """What the adapter gave, and its list under one key."""
    adapter = rendering.subject.adapter
    require(adapter and adapter.function, "there is no function adapter")
    assert adapter is not None
    example = Parity.of(adapter, rendering.subject).verdict(rendering).reply.example
    if example is None or getattr(example, key) is None:
        raise NotApplicable(f"the adapter gives no {key}")
    need_tokenizer(rendering)
    return example, getattr(example, key)


def _rendered_as(rendering: Rendering, ids: list[int]) -> Rendering:
    """The adapter may have converted the request into the template's own wire shapes."""
    as_it_came = isinstance(rendering.outcome, str) and rendering.ids == ids
    return rendering if as_it_came else rendering.canonical


@invariant(given="accepted")
def attention_hides_only_padding(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model never sees a part of the conversation. Where the pad token is the stop token, that is the end
    of each turn."""
    example, mask = _example(rendering, "attention_mask")
    ids, kept = example.input_ids, example.unpadded
    if len(mask) != len(ids):
        message = f"The attention mask has {len(mask)} entries for {len(ids)} IDs."
        yield Violation("attention", Damage.OTHER_LENGTH, message, actual=ids, path="adapter")
        return
    hidden = [n for n in range(kept.start, kept.stop) if not mask[n]]
    own = _rendered_as(rendering, ids[kept]).ids
    if len(own) > kept.stop - kept.start:
        starts = (start for start in (kept.start, kept.stop - len(own)) if start >= 0)
        start = next((start for start in starts if ids[start : start + len(own)] == own), None)
        hidden = hidden if start is None else [n for n in range(start, start + len(own)) if not mask[n]]
    if hidden:
        token = rendering.subject.reference.control_tokens.get(ids[hidden[0]], "a token")
        message = f"The attention mask hides {token} at position {hidden[0]}, which is no padding."
        yield Violation("attention", Damage.HIDDEN, message, actual=ids, path="adapter")


@invariant(given="accepted")
def labels_cover_answers(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The loss looks healthy while the model learns the prompts, or nothing, or never to stop."""
    example, labels = _example(rendering, "labels")
    need(rendering.case.is_transcript, "no answer ends a transcript")
    ids, trained = example.input_ids[example.unpadded], example.trained or []
    found = [*_malformed(example, labels)] or _misplaced(_rendered_as(rendering, ids), ids, trained)
    for violation in found:
        yield replace(violation, field="labels", path="adapter", actual=ids, trained=trained, labels=_SIDES)


def _malformed(example: Example, labels: list[int]) -> Iterator[Violation]:
    ids, kept = example.input_ids, example.unpadded
    given = [n for n, label in enumerate(labels) if label != IGNORED]
    other = [n for n in given if ids[n : n + 1] != [labels[n]]]
    if other and all(ids[n + 1 : n + 2] in ([labels[n]], []) for n in given):
        message = "Each label is the next token's ID. The model shifts labels itself, so give them unshifted."
        yield Violation("", Damage.SHIFTED, message)
    elif len(labels) != len(ids):
        yield Violation("", Damage.OTHER_LENGTH, f"There are {len(labels)} labels for {len(ids)} IDs.")
    elif other:
        message = f"The label at position {other[0]} is neither its token's ID nor {IGNORED}."
        yield Violation("", Damage.OTHER_LABELS, message)
    elif given and not (kept.start <= given[0] and given[-1] < kept.stop):
        message = f"Tokens that the attention mask hides as padding have labels. Give them {IGNORED}."
        yield Violation("", Damage.PADDING_TRAINED, message)


def _misplaced(rendering: Rendering, ids: list[int], trained: list[int]) -> list[Violation]:
    located, last = rendering.located, len(rendering.case.messages) - 1
    mask = Labelled(rendering, ids, trained)
    if last in located.by_message and mask.is_cut_before(answer_end(located, last)):
        message = f"The IDs end after {len(ids)} tokens, before the stop token of the last answer."
        return [Violation("", Damage.CUT_OFF, message, at=last)]
    if not trained:
        need(last in located.by_message, "the answer is empty")
        return [Violation("", Damage.UNTRAINED, f"Every label is {IGNORED}, so nothing is trained.")]
    found = _judged(rendering, mask)
    for slip, mended in _mended(set(trained), len(ids)).items() if _fails(found) else ():
        if not _fails(_judged(rendering, Labelled(rendering, ids, sorted(mended)))):
            return [Violation("", Damage.OFF_BY_ONE, f"The labels of an answer {slip}.")]
    return found


def _mended(trained: set[int], length: int) -> dict[str, set[int]]:
    """What the labels would be without each slip of one token."""
    later, sooner = ({place + step for place in trained} for step in (1, -1))
    return {
        "start one token too early": trained & later,
        "start one token too late": trained | sooner,
        "start and end one token too early": later,
        "start and end one token too late": sooner | (trained & {length - 1}),
    }


def _fails(found: list[Violation]) -> bool:
    return any(violation.severity != "warning" for violation in found)


def _judged(rendering: Rendering, mask: Labelled) -> list[Violation]:
    located, training = rendering.located, rendering.contract.training
    messages, declared = located.case.messages, training and training.answers
    last = len(messages) - 1
    earlier = [a for a in located.anchors if a.kind in ("assistant", "argument") and a.message < last]
    covered = [anchor for anchor in earlier if mask.covered(anchor.start, anchor.end)]
    skipped = any(mask.left_out(anchor.start, anchor.end) for anchor in earlier)
    last_only = declared == "last" or (not declared and skipped and not covered)
    first = last if last_only else 0
    found = [*misfits(rendering, mask, first), *_between_prompts(rendering, mask, first)]
    found = [replace(v, message=f"By the adapter's labels, t{v.message[1:]}") for v in found]
    if last_only and covered:
        message = "An earlier answer is trained, but the contract declares that only the last is."
        return [Violation("", Damage.TOO_WIDE, message, twin_char=covered[0].start), *found]
    if last_only and not declared:
        message = 'Only the last answer is trained. If that is meant, put answers = "last" under [training].'
        return [*found, Violation("", Damage.LAST_ONLY, message, "warning")]
    return found


def _between_prompts(rendering: Rendering, mask: Labelled, first: int) -> Iterator[Violation]:
    """The template's own text is the prompt's wherever no trained answer stands beside it."""
    located = rendering.located

    def answers(anchor: Anchor) -> bool:
        return anchor.message >= first and located.case.messages[anchor.message]["role"] == "assistant"

    for gap, anchor in enumerate(located.anchors):
        start = anchor.start - len(located.glue[gap])
        if answers(anchor) or (gap and answers(located.anchors[gap - 1])) or located.hides_message_at(start):
            continue
        if covered := mask.covered(start, anchor.start):
            message = f"The mask covers {covered[:60]!r}, which is a part of the prompt."
            yield Violation("", Damage.TOO_WIDE, message, twin_char=start)
