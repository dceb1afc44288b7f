"""A continued message stays open."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.results import Severity
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import NotApplicable, Violation, invariant, need
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of
from chatfuzz.rendering.twin import holds_other_switch


@invariant(given="accepted")
def prefill_stays_open(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """After a terminator or a new header, the model starts afresh instead of continuing the given text."""
    need(rendering.case.mode == "prefill", "no message is continued")
    rendering = rendering.canonical
    case, twin = rendering.case, rendering.twin
    last = len(case.messages) - 1
    if isinstance(rendering.outcome, Failure):
        need(rendering.outcome.kind == "rejected", "the template refuses or crashes")
        closed = rendering.variant(case.in_mode("closed"))
        own = [n for n, field in enumerate(twin.fields) if field.message == last]
        gone = [n for n in own if n not in closed.located.shown]
        lost = any(n not in twin.thoughts and twin.fields[n].kind != "reasoning" for n in gone)
        if not own or lost or any(damage.field.message == last for damage in closed.alignment.damage):
            raise NotApplicable("the text itself is lost or changed, which other properties report")
        message = f"The message cannot be continued: {rendering.outcome.message[:160]}"
        # Where the template drops reasoning or consumes a switch on purpose, the caller can leave that out.
        severity: Severity = (
            "warning" if gone or holds_other_switch(case.messages[last], contract) else "error"
        )
        yield Violation("assistant", Damage.REJECTED, message, severity, at=last, site=severity)
        return
    located = rendering.frame
    need(isinstance(case.continue_final_message, str) or text_of(case.messages[last]).strip(), "it is empty")
    need(last in located.by_message, "it is empty")
    spans = structure_of(located).spans
    if (located.glue[-1].strip() and not twin.inline) or located.anchors[-1].message != last:
        message = "The prompt does not end with the text that is to be continued."
        yield Violation("assistant", Damage.NOT_LAST, message, at=last)
    elif spans and spans[-1].closed and spans[-1].anchors and spans[-1].anchors[-1].message == last:
        yield Violation("assistant", Damage.CLOSED, "The continued turn is closed.", at=last)


@invariant(given="any")
def conflicting_modes_refused(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Asked both to continue a message and to start a new one, a renderer silently does one of the two."""
    case = rendering.case
    need(case.add_generation_prompt and case.continue_final_message, "the modes do not conflict")
    if isinstance(rendering.outcome, str):
        yield Violation("request", Damage.ACCEPTED, "Both mode flags are set, yet there is a prompt.")
