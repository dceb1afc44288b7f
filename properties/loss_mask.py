"""`{% generation %}` marks what the model must write, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import conversation
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.inference.atoms import shared_start
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import NotApplicable, Violation, invariant, need, require
from chatfuzz.rendering.batching import mask_of
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of
from chatfuzz.rendering.twin import any_of

_TRAINED = ("assistant", "reasoning", "argument")
_UNTRAINED = ("system", "developer", "user", "result", "tool_description")
_GENERATED = ("sweep", "hypothesis")
_ANSWERS = 4
"""How many of a generated case's last answers are compared with the prompt that asks for them."""
NO_MASK = (
    "The template has no {% generation %} block, so transformers can make no mask of the answers. "
    "Add one, or check your collator's own labels with --adapter."
)


class Mask(Protocol):
    """What is trained, by places in the twin's prompt."""

    def covered(self, start: int, end: int) -> str: ...

    def left_out(self, start: int, end: int) -> str: ...


@invariant(every=8)
def loss_mask_covers_answers(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Fine-tuning teaches the model the user's lines, or never teaches it to answer or to stop."""
    subject, reason = rendering.subject, "the template has no {% generation %} block"
    require(subject.reference.masking, reason)
    need(subject.reference.template_for(rendering.case) in subject.reference.masking, reason)
    need(rendering.case.mode != "prefill", "a message is continued")
    located = rendering.frame
    mask = mask_of(subject.reference, located.case, located.text)
    if isinstance(mask, Failure):
        raise NotApplicable("the mask could not be made")
    last_only = contract.training is not None and contract.training.answers == "last"
    yield from misfits(rendering, mask, len(located.case.messages) - 1 if last_only else 0)


@invariant(severity="warning", once=True)
def trained_template_has_a_mask(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A trainer that is told to train on the answers alone gets an empty mask, and raises or learns nothing.
    One that is not told trains on the prompts too."""
    subject = rendering.subject
    require(contract.training and contract.training.answers, "the family declares no trained answers")
    example = subject.adapter and subject.adapter.serve(conversation("user assistant")).example
    require(not example or example.labels is None, "the adapter makes the labels")
    if subject.reference.template_for(rendering.case) not in subject.reference.masking:
        yield Violation("template", Damage.UNTRAINED, NO_MASK)


def misfits(rendering: Rendering, mask: Mask, first: int) -> Iterator[Violation]:
    """Where a mask is not what the model must write. Answers before the message `first` are not judged."""
    located = rendering.located
    for place, anchor in enumerate(located.anchors):
        words = anchor.kind.replace("_", " ")
        if anchor.kind in _UNTRAINED and mask.covered(anchor.start, anchor.end):
            yield Violation("mask", Damage.TOO_WIDE, f"The mask covers {words} text.", twin_char=anchor.start)
        elif anchor.message < first:
            continue
        elif anchor.kind in _TRAINED and mask.left_out(anchor.start, anchor.end):
            yield _too_narrow(f"the {words} text", anchor)
        elif anchor.kind in ("assistant", "reasoning") or _in_call(located, anchor):
            yield from _after(rendering, mask, place)
    messages = located.case.messages
    ends = [i for i, m in enumerate(messages) if i and m["role"] == "assistant" != messages[i - 1]["role"]]
    ends = [end for end in ends if end >= first][-_ANSWERS if rendering.case.origin in _GENERATED else 0 :]
    for index in [*ends, *[len(messages)] * (messages[-1]["role"] != "assistant")]:
        with suppress(NotApplicable):
            # A header that is missing from the prompt leaves the model to write it.
            yield from (replace(found, echo=True) for found in _before(rendering, mask, index))


def _too_narrow(what: str, anchor: Anchor) -> Violation:
    message = f"The mask leaves out {what} at index {anchor.message}."
    return Violation("mask", Damage.TOO_NARROW, message, at=anchor.message, twin_char=anchor.start)


def _in_call(located: Located, anchor: Anchor) -> bool:
    """A call's name or id may also label its result."""
    if anchor.kind not in CALL_KINDS:
        return False
    closers = closers_of(located.contract.turns.assistant)
    first = located.by_message[anchor.message][0]
    named = anchor.kind.startswith("argument") or not any_of(tuple(closers)).search(
        located.text, first.end, anchor.start
    )
    return named and located.shown[anchor.number][0] is anchor


def _after(rendering: Rendering, mask: Mask, place: int) -> Iterator[Violation]:
    """The model writes an answer's markup and its terminator, and nothing beyond."""
    located = rendering.located
    anchor, following = located.anchors[place], located.anchors[place + 1 : place + 2]
    end = anchor.end + len(located.glue[place + 1])
    closers = any_of(tuple(closers_of(located.contract.turns.assistant)))
    closer = closers.search(located.text, anchor.end, end)
    goes_on = bool(following) and following[0].message == anchor.message
    stop = closer or (None if goes_on else _next_speaker(rendering).search(located.text, anchor.end, end))
    if stop and mask.left_out(*stop.span()):
        message = "The mask leaves out the terminator of the answer."
        yield Violation("mask", Damage.NO_TERMINATOR, message, at=anchor.message, twin_char=anchor.end)
    inner = goes_on and located.shown[following[0].number][0] is following[0]
    if (closer or inner) and (markup := mask.left_out(anchor.end, closer.start() if closer else end)):
        yield _too_narrow(f"{markup[:60]!r} of the answer", anchor)
    asked = following and following[0].kind in _UNTRAINED and not located.hides_message_at(anchor.end)
    if closer and asked:
        eos = rendering.subject.bundle.special_tokens.get("eos_token") or ""
        if beyond := closers.sub("", mask.covered(closer.end(), end)).replace(eos, "").strip():
            message = f"The mask covers {beyond[:60]!r}, after the terminator of the answer."
            yield Violation("mask", Damage.TOO_WIDE, message, twin_char=closer.end())


def _next_speaker(rendering: Rendering) -> re.Pattern[str]:
    """Where answers have no terminator, the model stops by writing the marker of the next turn."""
    subject = rendering.subject
    stops = () if closers_of(rendering.contract.turns.assistant) else subject.bundle.stop_ids or ()
    return any_of(tuple(filter(None, map(subject.reference.control_tokens.get, stops))))


def _before(rendering: Rendering, mask: Mask, index: int) -> Iterator[Violation]:
    """The model writes from where the prompt that asks for the answer ends."""
    located = rendering.located
    asking = rendering.variant(located.case.replace(messages=located.case.messages[:index]).in_mode("answer"))
    last = asking.located.anchors[-1:]
    need(last and last[0].message == index - 1 and last[0].number in located.shown, "no text comes before")
    place = located.anchors.index(located.shown[last[0].number][-1])
    start, lead, prompt = located.anchors[place].end, located.glue[place + 1], asking.located.glue[-1]
    supplied = shared_start(prompt, lead)
    if supplied != prompt and (opener := located.contract.reasoning.open):
        supplied = supplied.partition(opener)[0]  # An answer that thinks is no answer to a closed block.
    if covered := mask.covered(start, start + len(supplied)):
        message = f"The mask covers {covered[:60]!r}, which the prompt for the answer supplies."
        yield Violation("mask", Damage.TOO_WIDE, message, twin_char=start)
    for first in located.anchors[place + 1 : place + 2] if supplied == prompt else ():
        if first.message == index and (markup := mask.left_out(start + len(prompt), first.start)):
            yield _too_narrow(f"{markup[:60]!r} of the answer", first)
