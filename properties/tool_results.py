"""Tool results are marked as such, and belong to their calls."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.situations import answered_calls
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of
from chatfuzz.rendering.twin import contains_any

_NEAR = 80


def _results(rendering: Rendering) -> tuple[Located, list[int]]:
    require(rendering.contract.tools.supported, "the family has no tool support")
    located = rendering.frame
    places = [place for place, anchor in enumerate(located.anchors) if anchor.kind == "result"]
    need(places, "the case has no tool result")
    return located, places


@invariant()
def results_attributed(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model takes one tool's result for another's."""
    located, places = _results(rendering)
    anchors = located.anchors
    pairs = answered_calls(located.case.messages)
    shown_calls = {(a.message, a.group) for a in anchors if a.kind == "call_name"}
    for place in places:
        own = pairs[anchors[place].message]
        # A call's name or id that is shown a second time, beside a result, labels that result.
        neighbours = ((place - 1, place), (place + 1, place + 1))
        labels = [
            (anchor.message, anchor.group)
            for near, gap in neighbours
            for anchor in anchors[max(near, 0) : near + 1]
            if anchor.kind in ("call_name", "call_id")
            and located.shown[anchor.number][0] is not anchor
            and len(located.glue[gap]) <= _NEAR
            and not contains_any(located.glue[gap], closers_of(contract.turns.assistant))
        ]
        if labels and own not in labels and own in shown_calls:
            index = anchors[place].message
            message = f"The result at index {index} is labelled with the name or id of another call."
            yield Violation("result", Damage.MISATTRIBUTED, message, at=index, twin_char=anchors[place].start)


@invariant()
def results_outside_answer(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """An unmarked result reads as the assistant's own words, and the model learns to make results up."""
    located, _ = _results(rendering)
    turn = contract.turns.tool
    opener = turn.open.strip() if turn and contract.tools.results_inside_answer else ""
    spoken = 0
    for place, anchor in enumerate(located.anchors):
        if anchor.kind == "result":
            first = located.case.messages[anchor.message - 1]["role"] != "tool"
            neighbours = located.anchors[max(0, place - 1) : place + 2]
            for gap, other in ((place, neighbours[0]), (place + 1, neighbours[-1])):
                if other.kind == "assistant" and not located.glue[gap].strip():
                    message = "Nothing but white space divides the result from the assistant's text."
                    yield Violation(
                        "result", Damage.IN_ANSWER, message, at=anchor.message, twin_char=anchor.start
                    )
            if first and opener not in located.text[spoken : anchor.start]:
                message = f"The result is not opened with {opener!r}."
                yield Violation("result", Damage.UNOPENED, message, at=anchor.message, twin_char=anchor.start)
        elif anchor.kind in ("user", "result", "argument"):
            spoken = anchor.end
