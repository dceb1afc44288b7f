"""The template's markers and the tokenizer belong together."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, require
from chatfuzz.properties.usual import tokenizer_of, usual
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of, turns_of


@invariant(once=True)
def markers_are_single_tokens(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A marker that falls into pieces is ordinary text to the model, which then cannot see turns end."""
    tokenizer_of(rendering)
    reference = rendering.subject.reference
    turns = "".join(turn.open + turn.close for turn in turns_of(contract).values())
    # Some models were trained on markers that are plain text, so an undeclared one is only a warning.
    likely = [
        m for m in dict.fromkeys(re.findall(r"<[|｜][^<>\s]+>", turns)) if m not in contract.tokens.markers
    ]
    require(contract.tokens.markers or likely, "the contract names no marker tokens")
    for markers, declared in ((contract.tokens.markers, True), (likely, False)):
        split = [m for m in markers if m not in map(reference.control_tokens.get, reference.encode(m))]
        split = [marker for marker in split if len(reference.encode(marker)) != 1]
        if split:
            message = f"Not single tokens of this vocabulary: {', '.join(map(repr, split))}."
            damage = Damage.SPLIT if declared else Damage.PLAIN_TEXT
            yield Violation("marker", damage, message, "error" if declared else "warning")


@invariant(once=True)
def terminator_stops_generation(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model ends its answer, generation goes on, and it writes the user's next turn itself."""
    tokenizer_of(rendering)
    subject, turn = rendering.subject, contract.turns.assistant
    stops = subject.bundle.stop_ids
    require(stops, "the source states no stop tokens")
    assert stops is not None
    reference, closers = subject.reference, closers_of(turn)
    controls = reference.control_tokens
    require(
        any(token in closer for token in controls.values() for closer in closers),
        "there is no terminator token",
    )
    for what, outline in (("an answer", "user assistant"), ("a call", "user call")):
        ended = usual(rendering, outline)
        if ended is None:
            continue
        tail = ended.located.glue[-1]
        ends = [n for closer in closers if closer in tail for n in reference.encode(closer) if n in controls]
        if ends and stops.isdisjoint(ends):
            message = (
                f"{controls[ends[0]]!r} (ID {ends[0]}) ends {what}, but the stop IDs are {sorted(stops)}."
            )
            yield Violation("terminator", Damage.NOT_A_STOP, message)
            return
