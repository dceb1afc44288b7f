"""Each turn has its own role's markers."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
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
        damage = Damage(flaw.damage)
        marker = {Damage.UNCLOSED: closer, Damage.UNOPENED: opener, Damage.OPENED_TWICE: opener}.get(damage)
        message = f"The {flaw.role} turn {damage.message}" + (f" with {marker!r}." if marker else ".")
        if flaw.other:
            message = f"The {flaw.role} message stands in a turn of the {flaw.other}."
        yield Violation(flaw.role, damage, message, at=flaw.message, twin_char=flaw.char)
    if rendering.subject.inferred or rendering.subject.pinned:
        return  # The approved template holds the white space, which may vary from place to place.
    for span in structure.spans:
        opener = turns[span.role].open.lstrip() if span.marked else ""
        spoken = span.anchors or located.case.mode == "answer"
        written = spoken and located.text.startswith(opener.rstrip(), span.start)
        if written and not located.text.startswith(opener, span.start):
            message = f"The white space after the {span.role} marker is not that of {opener!r}."
            yield Violation(span.role, Damage.SPACING, message, twin_char=span.start)
