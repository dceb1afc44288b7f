"""An assistant turn is opened when an answer is asked for, and only then."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.situations import INSTRUCTIONS
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import Span, structure_of


def _header(contract: Contract) -> str:
    header = contract.turns.assistant.open.strip() if contract.turns.assistant else ""
    require(header, "the format has no assistant header")
    return header


def _fresh_start(located: Located) -> Span | None:
    """The assistant turn that the prompt ends in, if it is open and still empty."""
    spans = structure_of(located).spans
    last = spans[-1] if spans else None
    fresh = last and last.role == "assistant" and last.marked and not last.closed and not last.anchors
    return last if fresh else None


@invariant()
def answer_is_opened(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Without exactly one open assistant start, the model goes on with another turn, or says nothing."""
    need(rendering.case.mode == "answer", "no new answer is asked for")
    located = rendering.frame
    generation = contract.generation
    if generation.flag == "no_effect":
        closed = rendering.variant(rendering.case.in_mode("closed")).located.text
        eos = rendering.subject.bundle.special_tokens.get("eos_token") or ""
        if (
            located.text not in (closed, closed.rstrip().removesuffix(eos))
            and rendering.case.messages[-1]["role"] == "user"
        ):
            yield Violation(
                "assistant", Damage.FLAG_HAS_EFFECT, "The flag changes the prompt, but is declared not to."
            )
        return
    header = _header(contract)
    last = next(
        (m for m in reversed(located.case.messages) if m["role"] not in INSTRUCTIONS), {"role": "user"}
    )
    need(not calls_of(last), "a call waits for its result")
    wanted = {
        "user": generation.starts_after_user,
        "tool": generation.starts_after_result,
        "assistant": generation.starts_after_assistant,
    }[last["role"]]
    visible = len(located.case.messages) - 1 in located.by_message
    need(wanted or visible, "the last message shows no text")
    found = _fresh_start(located)
    if wanted and not found:
        message = f"A new answer is asked for, but the prompt does not end in an open {header!r}."
        yield Violation("assistant", Damage.START_MISSING, message)
    elif found and not wanted and not rendering.subject.inferred and last is located.case.messages[-1]:
        message = f"The prompt ends in {header!r}, where the contract declares no header."
        yield Violation("assistant", Damage.START_UNEXPECTED, message, twin_char=found.start)


@invariant()
def transcript_is_closed(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """With the flag off, an open assistant start ends every training example and doubles a server's own."""
    need(rendering.case.mode == "closed", "the flag is not off")
    header = _header(contract)
    located = rendering.frame
    messages = located.case.messages
    need(
        messages[-1]["role"] != "assistant" or len(messages) - 1 in located.by_message, "the answer is empty"
    )
    if found := _fresh_start(located):
        message = f"The flag is off, but the prompt ends in an open {header!r}."
        yield Violation("assistant", Damage.START_UNASKED, message, twin_char=found.start)


@invariant()
def starts_match_answers(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """An assistant turn that no message stands for shows the model an empty answer to imitate."""
    header = _header(contract)
    need(not rendering.case.documents, "documents may be written as a call of the template's own")
    located = rendering.frame
    messages, fields = located.case.messages, rendering.twin.fields
    # An answer may leave a turn without text: it is empty, or its reasoning or calls are not shown.
    unseen = {i for i, m in enumerate(messages) if m["role"] == "assistant" and not m.get("content")}
    unseen.update(f.message for n, f in enumerate(fields) if n not in located.shown and f.kind != "call_id")
    unseen.update(i for i, m in enumerate(messages) if len(m) > 2 and m["role"] == "assistant")
    unseen.update(i for i in range(len(messages)) if i not in located.by_message)
    first = located.anchors[0].start if located.anchors else 0
    empty = [
        span
        for span in structure_of(located).spans
        if span.role == "assistant" and not span.anchors and span is not _fresh_start(located)
    ]
    # Before the first field a template may write a greeting or an example of its own.
    empty = [span for span in empty if span.start > first and not _acknowledges(located, span)]
    if len(empty) > len(unseen):
        message = f"The prompt has an assistant start {header!r} that belongs to no message."
        yield Violation("assistant", Damage.START_EXTRA, message, twin_char=empty[-1].start)


def _acknowledges(located: Located, span: Span) -> bool:
    """Formats without a system turn may send the instructions as a user's, with a stock reply."""
    earlier = [anchor for anchor in located.anchors if anchor.start < span.start]
    return all(anchor.kind in INSTRUCTIONS or anchor.message < 0 for anchor in earlier)
