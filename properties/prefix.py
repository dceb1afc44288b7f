"""A conversation's prompt only grows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, Mode, calls_of, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import rewrite
from chatfuzz.properties.base import NotApplicable, Violation, invariant, need, need_tokenizer
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.rendering import Rendering

_GENERATED = ("sweep", "hypothesis")


def _answers(case: Case) -> list[int]:
    """The places of the answers. Generated cases come in every length, so their last one is enough."""
    need(case.mode != "prefill", "a message is continued")
    places = [
        index for index, message in enumerate(case.messages) if index and message["role"] == "assistant"
    ]
    need(places, "the case has no earlier answer")
    return places[-1:] if case.origin in _GENERATED else places


def _earlier(rendering: Rendering, length: int, mode: Mode) -> Rendering:
    case = rendering.case
    asked = case.messages[length - 1]["role"] in ("user", "tool")
    need(asked or mode == "closed", "nothing asks for the answer")
    earlier = rendering.variant(case.replace(messages=case.messages[:length]).in_mode(mode))
    need(earlier.refusal is None, "the earlier request is refused")
    return earlier


@invariant(severity="warning", every=4)
def prompt_is_a_prefix(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A rewritten prefix empties the server's cache on every turn, and training differs from inference."""
    case, judged = rendering.case, False
    prefixes: list[tuple[int, Mode]] = [(index, "answer") for index in _answers(case)]
    if case.origin not in _GENERATED:
        prefixes += [(index + 1, "closed") for index, _ in prefixes if index + 1 < len(case.messages)]
    for length, mode in prefixes:
        with suppress(NotApplicable):
            yield from _rewritten(rendering, _earlier(rendering, length, mode))
            judged = True
    need(judged, "each earlier prompt is refused, or has text that may be moved or dropped")


def _rewritten(rendering: Rendering, earlier: Rendering) -> Iterator[Violation]:
    after, before, contract = rendering.frame, earlier.frame, rendering.contract
    char, closed = shared_length(after.text, before.text), earlier.case.mode == "closed"
    past_text = bool(before.anchors) and char >= before.anchors[-1].end
    if char == len(before.text) or (closed and past_text):  # A transcript may end in a way of its own.
        return
    # What follows the earlier request's own answer has no say in how that is written.
    answer = len(earlier.case.messages) - closed
    thought = any(f.kind == "reasoning" and f.message <= answer for f in rendering.twin.fields)
    need(not thought, "earlier reasoning may be dropped")
    beside = any(calls_of(m) and text_of(m) for m in rendering.case.messages[: answer + 1])
    need(not beside, "text beside a call may be dropped")
    need("late_system" not in rendering.features, "text may be moved")
    need(
        "system" not in rendering.features or contract.roles.system.policy != "move", "the system text moves"
    )
    damage, message = Damage.HISTORY, "A later turn rewrites the text of earlier ones."
    if past_text:
        damage, message = (
            Damage.ANSWER_START,
            "A finished answer does not start with the prompt that asked for it.",
        )
    yield Violation("prefix", damage, message, expected=earlier.text, labels=("later", "earlier"))


@invariant(severity="warning", every=16, tokenizes=True)
def ids_are_a_prefix(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The answer's first characters merge with the header's last token, which the model never saw."""
    need_tokenizer(rendering)
    case, last = rendering.case, _answers(rendering.case)[-1]
    earlier = _earlier(rendering, last, "answer")
    need(rendering.text.startswith(earlier.text), "the text is no prefix")
    backend, laters = rendering.subject.reference.backend, [rendering]
    start = backend.ids_of_start(earlier.text, rendering.text, rendering.ids) or earlier.ids
    if earlier.text.endswith(" "):
        # Only the commonest words merge with a space before them in every vocabulary.
        common = rewrite(case, lambda f: "the" if (f.kind, f.message) == ("assistant", last) else f.text)
        laters.append(rendering.variant(common))
    for later in laters:
        if later.text.startswith(earlier.text) and later.ids[: len(start)] != start:
            need("empty" not in rendering.features, "a message is blank")
            yield Violation(
                "prefix",
                Damage.IDS,
                "The earlier prompt is a prefix of this one as text, but not as IDs.",
                actual=later.ids,
                expected=start,
                labels=("later", "earlier"),
                case=later.case,
            )
            return
