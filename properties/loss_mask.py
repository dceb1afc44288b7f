"""`{% generation %}` marks what the assistant says, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Violation, invariant, need
from chatfuzz.rendering.batching import trained_text
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of
from chatfuzz.rendering.twin import contains_any, marker

_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_TRAINED = ("assistant", "reasoning", "argument")
_UNTRAINED = ("system", "developer", "user", "result", "tool_description")


@invariant(every=8)
def loss_mask_covers_answers(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Fine-tuning teaches the model the user's lines, or never teaches it to answer or to stop."""
    reference = rendering.subject.reference
    template = reference.template_for(rendering.case)
    need("endgeneration" in template and _TAG.search(template), "the template has no {% generation %} block")
    need(rendering.case.mode != "prefill", "a message is continued")
    located = rendering.frame
    runs = trained_text(reference, located.case, located.text)
    need(not isinstance(runs, Failure), "the mask could not be made")
    assert not isinstance(runs, Failure)
    closers = closers_of(contract.turns.assistant)
    header = contract.turns.assistant.open.strip() if contract.turns.assistant else ""
    if header and any(header in run.partition("zq0")[0] for run in runs if "zq0" in run):
        yield Violation(
            "mask", Damage.TOO_WIDE, f"The mask covers the header {header!r}, which the prompt supplies."
        )
    missing = False
    for gap, anchor in enumerate(located.anchors, 1):
        name = marker(anchor.number)
        covered = any(name in run for run in runs)
        if covered and anchor.kind in _UNTRAINED:
            message = f"The mask covers {anchor.kind.replace('_', ' ')} text."
            yield Violation("mask", Damage.TOO_WIDE, message, twin_char=anchor.start)
        elif not covered and anchor.kind in _TRAINED and not missing:
            missing = True
            message = f"The mask leaves out the {anchor.kind} text at index {anchor.message}."
            yield Violation("mask", Damage.TOO_NARROW, message, at=anchor.message, twin_char=anchor.start)
        elif covered and (anchor.kind == "assistant" or anchor.kind in CALL_KINDS):
            # The terminator may be marked by a block of its own, so look in all that follows.
            rest = "".join(runs).partition(name)[2].partition("zq0")[0]
            if contains_any(located.glue[gap], closers) and not contains_any(rest, closers):
                message = "The mask leaves out the terminator of the answer."
                yield Violation(
                    "mask", Damage.NO_TERMINATOR, message, at=anchor.message, twin_char=anchor.end
                )
