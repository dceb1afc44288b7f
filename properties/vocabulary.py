"""The template's markers and the tokenizer belong together."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rapidfuzz.distance import DamerauLevenshtein

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.inference.atoms import is_pair, markers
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
    # Some models were trained on markers that are plain text, so an undeclared one may be no fault.
    likely = [
        m for m in dict.fromkeys(re.findall(r"<[|｜][^<>\s]+>", turns)) if m not in contract.tokens.markers
    ]
    written = list(dict.fromkeys(markers(turns + contract.reasoning.open + contract.reasoning.close)))
    require(contract.tokens.markers or likely or written, "the contract names no marker tokens")

    def split(candidates: list[str]) -> list[str]:
        apart = [m for m in candidates if m not in map(reference.control_tokens.get, reference.encode(m))]
        return [marker for marker in apart if len(reference.encode(marker)) != 1]

    def said(pieces: list[str]) -> str:
        return f"Not single tokens of this vocabulary: {', '.join(map(repr, pieces))}."

    if declared := split(contract.tokens.markers):
        yield Violation("marker", Damage.SPLIT, said(declared))
    tokens = list(reference.control_tokens.values())
    undeclared = split([marker for marker in written if marker not in contract.tokens.markers])
    if meant := {m: token for m in undeclared if (token := _kindred(m, tokens, written))}:
        message = f"{said(list(meant))} It has {', '.join(map(repr, meant.values()))}."
        yield Violation("marker", Damage.PLAIN_TEXT, message)
    elif plain := split(likely):
        yield Violation("marker", Damage.PLAIN_TEXT, said(plain), "warning")


def _kindred(marker: str, tokens: list[str], written: list[str]) -> str | None:
    """A token that shows the marker was meant to be one: its other end, or an unused one spelt alike."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    own = letters(marker)
    for token in tokens if marker not in tokens else ():
        slips = 1 if len(own) > 4 else 0
        alike = own and DamerauLevenshtein.distance(own, letters(token)) <= slips
        if is_pair(marker, token) if token in written else alike:
            return token
    return None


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
