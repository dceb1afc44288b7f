"""Take an assistant turn as the template writes it, and see what a parser makes of it."""

from __future__ import annotations

import json
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from chatfuzz.compare import texts
from chatfuzz.compare.difference import Difference
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, Message, calls_of, function_of, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.errors import ServingError
from chatfuzz.data.extent import characters_between
from chatfuzz.data.fields import with_arguments
from chatfuzz.data.serving import Parsed, Parser
from chatfuzz.data.shapes import canonical
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.samples import PLAINEST, tool
from chatfuzz.serving.turn import JSON_TYPES, Turn, Writer
from chatfuzz.serving.usage import Usage

FINEST, FINEST_REMOTE = 512, 16
"""The most pieces in a chunking. A server costs one request a piece."""
STREAMED_ONE_IN = 4
SHORT = 2000
"""Each of those requests holds the whole transcript, so one with more characters gets few pieces."""


@dataclass
class Trip:
    turn: Turn
    parsed: Parsed
    faults: list[Difference]


class RoundTrip:
    def __init__(self, parser: Parser, subject: Subject) -> None:
        self.parser = parser
        self._subject = subject
        self._contract = subject.contract
        self._writer = Writer(subject)
        self.usage = Usage(parser.label)

    @classmethod
    def of(cls, parser: Parser, subject: Subject) -> RoundTrip:
        return subject.learnt(parser, lambda: cls(parser, subject))

    @cached_property
    def plainest(self) -> dict[str, Trip]:
        """How the parser fares with the simplest turn of each kind that the template can write."""
        trips = {}
        for kind, case in self._simplest():
            try:
                trips[kind] = self._whole(self._writer.last_turn(self._subject.render(case).canonical))
            except NotApplicable:
                continue
        return trips

    @cached_property
    def _unmarked_calls(self) -> bool:
        trips = self.plainest
        return {"text", "calls"} <= trips.keys() and trips["calls"].turn.markers <= trips["text"].turn.markers

    @cached_property
    def streams(self) -> bool:
        outputs = [trip.turn.output for trip in self.plainest.values()]
        return not outputs or self.parser.stream(outputs[0], ()) is not None

    def trip(self, rendering: Rendering) -> Trip:
        return rendering.shared(self, lambda: self._trip(rendering))

    def _trip(self, rendering: Rendering) -> Trip:
        case, turn = rendering.case, self._writer.last_turn(rendering)
        used = {"text": True, "reasoning": turn.meant.reasoning, "calls": turn.meant.calls}
        if unread := [kind for kind, trip in self.plainest.items() if trip.faults and used[kind]]:
            if "text" in unread:
                self.usage.miss(case, "it does not match the template")
            raise NotApplicable("the parser does not match the template")
        if self._unmarked_calls and turn.output.request.tools and {"{", "["} & set(turn.meant.content):
            raise NotApplicable("the text looks like a call, and the format does not mark calls")
        trip = self._whole(turn, case)
        self.usage.hit(case)
        return trip

    def worth_streaming(self, case: Case) -> bool:
        """Streaming a turn through a server costs some twenty requests."""
        generated = self.parser.remote and case.origin in ("sweep", "hypothesis")
        return not generated or zlib.crc32(case.key.encode(errors="replace")) % STREAMED_ONE_IN == 0

    def streamed(self, turn: Turn) -> Iterator[Difference]:
        """The faults of the first chunking that has any."""
        most = FINEST if not self.parser.remote else FINEST_REMOTE if len(turn.transcript) < SHORT else 2
        count = min(most, len(turn.output.text + turn.output.stop) + 1)
        random = Random(zlib.crc32(turn.output.text.encode(errors="replace")))
        chunkings = [[(place + 0.5) / count for place in range(count)], []]
        for size in (3,) if self.parser.remote else (1, 3, 12):
            chunkings.append([random.random() for _ in range(size)])
        for cuts in chunkings:
            parsed = self.parser.stream(turn.output, cuts)
            if parsed is None or parsed.declined is not None:
                raise NotApplicable(f"{self.parser.label} cannot be streamed the turn")
            if faults := list(self._faults(turn, parsed)):
                how = f"streamed in up to {len(cuts) + 1} pieces" if cuts else "streamed in one piece"
                yield from (replace(fault, detail=f"{how}, {fault.detail}") for fault in faults)
                return

    def again(self, turn: Turn, parsed: Parsed) -> str | None:
        """The transcript when a client sends the parsed turn back. None if the template fails on it."""
        message = dict(turn.message)
        if turn.exact:
            message["content"] = parsed.content
            if field := turn.reasoning_field:
                message[field] = parsed.reasoning
        if parsed.calls:
            pairs = zip(calls_of(message), parsed.calls, strict=True)
            message["tool_calls"] = [with_arguments(call, arguments) for call, (_, arguments) in pairs]
        case = turn.output.request.replace(messages=[*turn.output.request.messages, message])
        outcome = self._subject.reference.render(canonical(case.in_mode("closed"), self._contract.usual)[0])
        return outcome if isinstance(outcome, str) else None

    def alike(self, one: str, other: str) -> bool:
        """Apart from white space, since a field's edges do not survive parsing."""
        first, second = (texts.folded(self._plain(text), [Damage.WHITE_SPACE]) for text in (one, other))
        return first == second

    def _whole(self, turn: Turn, case: Case | None = None) -> Trip:
        """Without a `case`, the turn is one of the plainest, which a working server never turns down."""
        parsed = self.parser.parse(turn.output)
        if parsed is not None and parsed.declined is not None:
            if case is None:
                raise ServingError(
                    f"{self.parser.label} fails on the plainest turn ({parsed.declined}). "
                    "See the server's log.",
                    parsed.declined,
                )
            self.usage.miss(case, "its server turned them down")
        if parsed is None or parsed.declined is not None:
            raise NotApplicable(f"{self.parser.label} cannot be given the turn")
        return Trip(turn, parsed, list(self._faults(turn, parsed)))

    def _faults(self, turn: Turn, parsed: Parsed) -> Iterator[Difference]:
        """One fault for the turn's structure, or else one for each field that changed."""
        meant = turn.meant
        content, reasoning = self._plain(parsed.content), self._plain(parsed.reasoning)
        wanted, thought = self._plain(meant.content), self._plain(meant.reasoning)
        shown = f"the visible text is {texts.quoted(parsed.content)}"
        if parsed.error is not None:
            yield Difference(Damage.PARSER_FAILED, parsed.error)
        elif len(parsed.calls) != len(meant.calls):
            damage = Damage.CALL_LOST if len(parsed.calls) < len(meant.calls) else Damage.CALL_INVENTED
            yield Difference(damage, f"{len(parsed.calls)} calls come back, not {len(meant.calls)}; {shown}")
        elif thought and content != wanted and content.count(thought) > wanted.count(thought):
            yield Difference(Damage.REASONING_VISIBLE, shown)
        elif wanted and not content and reasoning != thought:
            yield Difference(
                Damage.ANSWER_HIDDEN,
                f"the reasoning is {texts.quoted(parsed.reasoning)}, and no text is left",
            )
        else:
            for name, old, new in (("text", wanted, content), ("reasoning", thought, reasoning)):
                if old != new:
                    leaked = any(marker in new for marker in turn.markers)
                    damage = Damage.MARKUP_IN if leaked else Damage.PART_CHANGED
                    extent = frozenset() if leaked else characters_between(old, new)
                    yield Difference(damage, texts.change(old, new), name, extent=extent)
            yield from self._call_faults(turn, parsed)

    def _call_faults(self, turn: Turn, parsed: Parsed) -> Iterator[Difference]:
        meant = turn.meant.calls
        ours, theirs = ([self._spelled(call) for call in calls] for calls in (meant, parsed.calls))
        if ours == theirs:
            return
        if sorted(ours) == sorted(theirs):
            yield Difference(Damage.CALLS_REORDERED, "the calls come back in another order")
            return
        for place, ((name, arguments), (new_name, new)) in enumerate(zip(meant, parsed.calls, strict=True)):
            if name != new_name:
                yield Difference(Damage.PART_CHANGED, texts.change(name, new_name), "name")
                return
            if self._spelled(arguments) != self._spelled(new) and not self._ambiguous(turn, parsed, place):
                yield Difference(
                    Damage.PART_CHANGED,
                    f"{texts.quoted(arguments)} became {texts.quoted(new)}",
                    "arguments",
                    extent=characters_between(self._spelled(arguments), self._spelled(new)),
                )
                return

    def _ambiguous(self, turn: Turn, parsed: Parsed, place: int) -> bool:
        """A syntax without quotes writes "1" and 1 alike. Only the schema's type can tell them apart."""
        (name, old), (_, new) = turn.meant.calls[place], parsed.calls[place]
        if not isinstance(new, dict) or old.keys() != new.keys():
            return False
        tools = {function["name"]: function for function in map(function_of, turn.output.request.tools or ())}
        schemas = (tools[name].get("parameters") or {}).get("properties") or {}
        for key, value in old.items():
            declared = schemas[key].get("type") if isinstance(schemas.get(key), dict) else None
            if type(value) is type(new[key]):
                if self._plain(str(value)) != self._plain(str(new[key])):
                    return False
            elif JSON_TYPES[type(value)] == declared != "number":
                return False
        kept = self.again(turn, replace(turn.meant, calls=parsed.calls))
        return kept is not None and self.alike(kept, turn.transcript)

    def _plain(self, text: str) -> str:
        """Templates put white space around a field, and no parser can tell it from the field's own."""
        form = self._contract.tokens.normalization
        return (text if form == "none" else unicodedata.normalize(form, text)).strip()

    def _spelled(self, value: Json) -> str:
        """Unlike `==`, this tells 1 from 1.0 and from true."""
        return self._plain(json.dumps(value, sort_keys=True, ensure_ascii=False, default=repr))

    def _simplest(self) -> Iterator[tuple[str, Case]]:
        user = PLAINEST.messages[0]
        answer: Message = {"role": "assistant", "content": "Good morning."}
        yield "text", Case([user, answer])
        reasoning = self._contract.reasoning
        if reasoning.field:
            yield "reasoning", Case([user, answer | {reasoning.field: "A greeting."}])
        elif reasoning.open and reasoning.close:
            block = f"{reasoning.open}\nA greeting.\n{reasoning.close}\n"
            yield "reasoning", Case([user, answer | {"content": block + text_of(answer)}])
        if self._contract.tools.supported:
            identifier = build.call_id(self._contract.tools.call_id, "look_up", 1)
            call = build.call("look_up", {"city": "Oslo"}, identifier)
            yield (
                "calls",
                Case([user, answer | {"content": "", "tool_calls": [call]}], [tool("Find a city.")]),
            )
