"""Each turn has its own role's markers."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.properties.base import Violation, invariant, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of, turns_of


@invariant()
def turns_open_and_close(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The markers are all that tells the model who speaks, and where a turn ends."""
    turns = turns_of(contract)
    require(turns, "the contract declares no turn markers")
    located = rendering.frame
    structure = structure_of(located)
    for flaw in structure.flaws:
        turn = turns.get(flaw.role)
        opener, closer = (turn.open.strip(), turn.close.strip()) if turn else ("", "")
        message = {
            "unclosed": f"The {flaw.role} turn is never closed with {closer!r}.",
            "closed_twice": f"The {flaw.role} turn is closed twice.",
            "opened_twice": f"The {flaw.role} turn is opened twice with {opener!r}.",
            "unopened": f"The {flaw.role} message has no turn of its own: {opener!r} does not open it.",
            "wrong_role": f"The {flaw.role} message stands in a turn of the {flaw.other}.",
        }[flaw.damage]
        yield Violation(flaw.role, flaw.damage, message, at=flaw.message, twin_char=flaw.char)
    if rendering.subject.inferred or contract.layout.seams:
        return  # The layout holds the white space at each place, which may vary from one to another.
    for span in structure.spans:
        opener = turns[span.role].open.lstrip() if span.marked else ""
        spoken = span.anchors or located.case.mode == "answer"
        written = spoken and located.text.startswith(opener.rstrip(), span.start)
        if written and not located.text.startswith(opener, span.start):
            message = f"The white space after the {span.role} marker is not that of {opener!r}."
            yield Violation(span.role, "spacing", message, twin_char=span.start)
