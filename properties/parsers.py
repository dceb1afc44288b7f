"""An assistant turn, as the template writes it, parses back to the message that it came from."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.compare.difference import Difference
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Unsupported, Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.serving.round_trip import RoundTrip, Trip


def _round_trip(rendering: Rendering) -> RoundTrip:
    if rendering.subject.parser is None:
        raise Unsupported("there is no parser")
    return RoundTrip.of(rendering.subject.parser, rendering.subject)


def _violation(fault: Difference, trip: Trip) -> Violation:
    output = trip.turn.output
    return Violation(
        "turn",
        fault.label,
        fault.sentence,
        extent=fault.extent,
        actual=output.text + output.stop,
        labels=("model output", ""),
        path="parser",
    )


@invariant(once=True)
def parser_matches_template(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The parser is made for another format, so callers get raw markup instead of reasoning or calls."""
    trips = _round_trip(rendering).plainest
    need(trips, "the template writes no turn that continues its own prompt")
    if failed := [kind for kind, trip in trips.items() if trip.faults]:
        trip = trips[failed[0]]
        detail = f"the parser does not match the template, even on the plainest turn: {trip.faults[0].detail}"
        yield _violation(Difference(Damage.CANNOT_READ, detail, ", ".join(failed)), trip)


@invariant()
def parser_round_trip(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A call that the model made is lost or altered, or its reasoning or call JSON is shown to the user."""
    trip = _round_trip(rendering).trip(rendering)
    for fault in trip.faults:
        yield _violation(fault, trip)


@invariant()
def parser_streams_alike(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """What a streaming client gets depends on where the output happened to be cut into pieces."""
    round_trip = _round_trip(rendering)
    require(round_trip.streams, "the parser does not stream")
    trip = round_trip.trip(rendering)
    need(not trip.faults, "the turn does not parse even when it is whole")
    need(round_trip.worth_streaming(rendering.case), "a server streams only a share of the generated turns")
    for fault in round_trip.streamed(trip.turn):
        yield _violation(fault, trip)


@invariant(severity="warning")
def parsed_turn_renders_again(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """On the next request the model is shown a turn that it did not write, and the prefix cache misses."""
    round_trip = _round_trip(rendering)
    trip = round_trip.trip(rendering)
    need(not trip.faults, "the turn does not parse")
    again, first = round_trip.again(trip.turn, trip.parsed), trip.turn.transcript
    if again is None:
        yield Violation(
            "turn", Damage.REFUSED, "the template fails on the parsed turn", "error", path="parser"
        )
    elif not round_trip.alike(again, first):
        message = "sent back as history, the parsed turn is written differently"
        labels = ("parsed turn", "original")
        yield Violation(
            "turn", Damage.CHANGED, message, actual=again, expected=first, labels=labels, path="parser"
        )
