"""The part of the stream that is made from other cases: those that a long run kept, and a user's own."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice

from hypothesis import strategies as st

from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, function_of
from chatfuzz.engine.drawn import stock_for
from chatfuzz.loading.likefile import Samples
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.arguments import arguments_for
from chatfuzz.strategies.drawing import draw
from chatfuzz.strategies.hints import hints_of
from chatfuzz.strategies.hosts import Hosts
from chatfuzz.strategies.variations import Edits, tool_key, variations

_ARGUMENTS_EACH = 3
_CHARACTERS_A_CASE = 20_000
"""Where requests are larger than this on average, there are fewer of them."""


def varied_cases(subject: Subject, kept: Sequence[Case], number: int, seed: int) -> Iterator[Case]:
    """A case is varied as often as it is listed."""
    drawn = draw(variations(_edits(subject, kept, seed)), number, f"{seed}/varied") if kept else []
    return (case.coming_from("hypothesis") for case in {case.key: case for case in drawn}.values())


class Alike:
    """Cases like a user's samples: some as they are, calls of their tools, and variations of both."""

    def __init__(self, subject: Subject, samples: Samples, number: int, seed: int) -> None:
        self._subject, self._number, self._seed = subject, number, seed
        self._stock = stock_for(f"{seed}/0")
        self._requests = self._stock.turned(samples.requests)
        self._arguments: dict[str, list[Json]] = {}
        self.calls: list[Case] = []
        self.unmet = 0
        """The tools for which no valid arguments could be drawn."""
        if not subject.contract.tools.supported:
            return
        offers = [samples.tools, *(request.tools or [] for request in self._requests)]
        tools = {tool_key(tool): (tool, offer) for offer in offers for tool in offer}
        callable_ = [pair for pair in tools.values() if isinstance(function_of(pair[0]).get("name"), str)]
        for tool, offer in self._stock.turned(callable_)[: number // 2 + 1]:
            valid = self._arguments[tool_key(tool)] = self._valid(tool)
            self.unmet += not valid
            self.calls.append(self._calling(tool, offer, valid))

    def cases(self) -> Iterator[Case]:
        """They have the origin `file`, since they hold a user's text."""
        first = [*self._requests[: self._number // 4 + 1], *self.calls]
        varied: list[Case] = []
        if first:
            edits = _edits(self._subject, [*self._requests, *self.calls], self._seed, self._arguments)
            varied = draw(variations(edits), max(self._number - len(first), 1), f"{self._seed}/like")
        room = self._number * _CHARACTERS_A_CASE
        # By turns, so that each kind has its share of the room.
        kinds = (iter(first), iter(varied))
        turns = (case for _ in range(len(first) + len(varied)) for kind in kinds for case in islice(kind, 1))
        for case in {case.key: case for case in turns}.values():
            if room > 0:
                room -= len(case.key)
                yield case.coming_from("file")

    def _valid(self, tool: Json) -> list[Json]:
        text = st.sampled_from([one for one in self._stock.texts if len(one) < 200] or self._stock.texts)
        # A schema may be wrong in any way, and what the libraries say about it quotes it.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            return draw(arguments_for(tool, text), _ARGUMENTS_EACH, f"{self._seed}/{len(self._arguments)}")
        return []

    def _calling(self, tool: Json, offer: list[Json], valid: list[Json]) -> Case:
        """A question, a call and its result. Every eighth has the other tools that are offered with it."""
        place, name = len(self.calls), function_of(tool)["name"]
        stock, hosts = self._stock, Hosts(self._subject.contract)
        tools = [tool] if place % 8 else offer
        question = build.message("user", stock.texts[place % len(stock.texts)])
        if not valid:
            return Case([question], tools)
        loop = hosts.loop([(name, valid[0], stock.results[place % len(stock.results)])])
        if place % 2:  # A parser sees only a turn that ends the conversation.
            return Case([question, loop.messages[1]], tools).in_mode("closed")
        return Case([question, *loop.messages[1:]], tools)


def _edits(
    subject: Subject, cases: Sequence[Case], seed: int, arguments: Mapping[str, Sequence[Json]] | None = None
) -> Edits:
    stock, hints = stock_for(f"{seed}/0"), subject.learnt(hints_of, lambda: hints_of(subject))
    texts = [text for text in chain(stock.texts, *stock.pack.values()) if text.strip()]
    return Edits(
        subject.contract,
        st.sampled_from(range(len(cases))).map(cases.__getitem__),
        st.sampled_from(texts),
        # Together, they pass a condition that asks for several at once.
        [
            *hints.tested * 4,
            *["\n".join(hints.tested[:40])] * len(hints.tested),
            *hints.mentioned,
            *hints.literals,
        ],
        sorted(n for n in {*hints.numbers, *subject.analysis.numbers} if n > 1),
        arguments,
    )
