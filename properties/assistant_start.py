"""An assistant turn is opened when an answer is asked for, and only then."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Turn
from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.results import Severity
from chatfuzz.data.situations import INSTRUCTIONS
from chatfuzz.inference.atoms import is_pair, markers
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import Span, closers_of, structure_of

_MARKUP = re.compile(r"<\S|\[[^\d\s\]\[{'\"tfn-]|[◁【]")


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


def _last_stop(rendering: Rendering) -> str | None:
    """The terminator that the prompt ends in, in a format that has no answer straight after one."""
    turns = rendering.contract.turns
    stops = [*closers_of(turns.assistant), rendering.subject.bundle.special_tokens.get("eos_token")]
    leads = closers_of(turns.user) if not (turns.assistant and turns.assistant.open) else []
    ending = rendering.located.glue[-1].rstrip()
    return next((stop for stop in stops if stop and stop not in leads and ending.endswith(stop)), None)


@invariant()
def answer_is_opened(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Without exactly one open assistant start, the model goes on with another turn, or says nothing."""
    need(rendering.case.mode == "answer", "no new answer is asked for")
    located = rendering.frame
    generation = contract.generation
    last = next(
        (m for m in reversed(located.case.messages) if m["role"] not in INSTRUCTIONS), {"role": "user"}
    )
    if last["role"] == "tool" and not generation.starts_after_result and (stop := _last_stop(rendering)):
        message = f"A new answer is asked for, but after the result the prompt ends in {stop!r}."
        yield Violation("assistant", Damage.START_MISSING, message)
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


def _questions_close(contract: Contract) -> bool:
    """In a format without a header, the marker after a question may stand for one."""
    user, assistant = contract.turns.user or Turn(), contract.turns.assistant or Turn()
    return bool(
        user.close and (assistant.open or any(is_pair(m, user.close.strip()) for m in markers(user.open)))
    )


@invariant()
def transcript_stops(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A model that is trained on answers with nothing after them never learns to stop."""
    require(contract.turns.assistant, "the contract declares no assistant turn")
    case = rendering.case
    need(case.mode == "closed" and case.messages[-1]["role"] == "assistant", "no answer ends a transcript")
    located, last = rendering.frame, len(case.messages) - 1
    need(located.anchors and located.anchors[-1].message == last, "the answer is not the last text")
    eos = rendering.subject.bundle.special_tokens.get("eos_token")
    if _MARKUP.search(located.glue[-1]) or (eos and eos in located.glue[-1]):
        return
    if not any(
        flaw.message == last and flaw.damage == Damage.UNCLOSED for flaw in structure_of(located).flaws
    ):
        # Where no turn has a closer, the next speaker's marker stops the model, and a trainer may append it.
        severity: Severity = (
            "error" if _questions_close(contract) and not calls_of(case.messages[last]) else "warning"
        )
        message = "The last answer is followed by no terminator and no EOS."
        yield Violation("assistant", Damage.ENDLESS, message, severity, at=last, twin_char=len(located.text))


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
