"""The part of the stream that Hypothesis draws. A draw is dear, so each one feeds several cases."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain, count, cycle, islice
from typing import Any, NamedTuple

from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from chatfuzz.data.case import Case
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import any_of
from chatfuzz.strategies import packed
from chatfuzz.strategies.classes import WHOLES
from chatfuzz.strategies.conversations import Material, Plan, cases
from chatfuzz.strategies.drawing import draw
from chatfuzz.strategies.hints import Hints
from chatfuzz.strategies.hosts import Hosts, filled
from chatfuzz.strategies.patterns import matches
from chatfuzz.strategies.text import texts, vocabulary_text
from chatfuzz.strategies.tools import Use, id_forms, tool_results, tool_uses
from chatfuzz.strategies.unicode import every_block, places
from chatfuzz.strategies.values import FLOATS, INTEGERS

_BATCH = 480
"""Cases from one stock."""
_CONVERSATIONS_AT_ONCE = 12
_MOST_PATTERNS = 40
_MOST_STRINGS = 400
_MOST_ALONE = 32
_PLANS = (
    Plan(),
    Plan(irregular=False, shapes=False, extras=False),
    Plan(shapes=False, extras=False),
    Plan(tools=False, shapes=False),
    Plan(reasoning=False, irregular=False),
    Plan(tools=False, reasoning=False, extras=False),
)


class Stock(NamedTuple):
    """The draws that do not depend on the subject."""

    pack: packed.Pack
    blocks: str
    texts: list[str]
    results: list[str]
    uses: list[Use]
    ids: list[str]
    offset: int


@lru_cache(maxsize=2)
def stock_for(seed: str) -> Stock:
    pack, blocks, offset = draw(st.tuples(packed.packs(), every_block(), places(10_000)), 1, seed)[0]
    drawn = draw(texts(blank=False), 40, seed)
    text = st.sampled_from([one for one in drawn if len(one) < 200] or drawn)
    results, uses = draw(tool_results(text), 12, seed), draw(tool_uses(text), 12, seed)
    return Stock(pack, blocks, drawn, results, uses, draw(id_forms(), 3, seed), offset)


def drawn_cases(subject: Subject, hints: Hints, seed: int) -> Iterator[Case]:
    """Without end. The densest come first, and then the kinds take turns."""
    for number in count():
        batch = _Batch(subject, hints, f"{seed}/{number}")
        conversations = batch.conversations()
        kinds = (batch.from_code(), batch.wholes(), conversations, conversations)
        turns = (case for kind in cycle(kinds) for case in islice(kind, 1))
        yield from islice(chain(batch.dense(), turns), _BATCH)


class _Batch:
    def __init__(self, subject: Subject, hints: Hints, seed: str) -> None:
        self.subject = subject
        self.hints = hints
        self.seed = seed
        self.hosts = Hosts(subject.contract)
        self.stock = stock_for(seed)
        self.pieces = list(chain.from_iterable(self.stock.pack.values()))
        self.switch = any_of(tuple(subject.contract.signs))

    def inert(self, pieces: Iterable[str]) -> list[str]:
        """Without the template's switches: beside one, the rest of a text could not be judged."""
        return [text for piece in pieces if (text := self.switch.sub("", piece)).strip()]

    def turned(self, items: Sequence[str]) -> list[str]:
        """From a place that depends on the seed, so that other seeds reach what this one has no room for."""
        start = self.stock.offset % max(len(items), 1)
        return [*items[start:], *items[:start]]

    @cached_property
    def matches(self) -> list[list[str]]:
        """A few for each pattern. One that Hypothesis cannot draw from gives none."""
        found = []
        for source in self.turned(list(self.hints.patterns))[:_MOST_PATTERNS]:
            with suppress(ValueError, HypothesisException, NotImplementedError):
                drawn = draw(matches(source, self.hints.patterns[source]), 3, self.seed)
                found.append([text for text in dict.fromkeys(drawn) if 0 < len(text) < 5000])
        return found

    def vocabulary(self) -> list[str]:
        tokenizer: Any = self.subject.bundle.tokenizer
        if tokenizer is None:
            return []
        ids = range(self.stock.offset % 97, tokenizer.vocab_size, max(tokenizer.vocab_size // 400, 1))
        entries = [self.subject.reference.decode([number]) for number in ids]
        return [*entries, *draw(vocabulary_text(entries), 8, self.seed)] if entries else []

    def dense(self) -> Iterator[Case]:
        hosts, hints, pieces = self.hosts, self.hints, self.inert(self.pieces)
        points = [
            n + step for n in hints.numbers for step in (-1, 0, 1) if 0x80 <= n + step <= sys.maxunicode
        ]
        characters = "".join(chr(point) for point in points[:_MOST_STRINGS] if not 0xD800 <= point < 0xE000)
        own = [*hints.mentioned[:_MOST_STRINGS], *hints.tested[:_MOST_STRINGS]]
        own = self.inert(dict.fromkeys([*own, *chain.from_iterable(self.matches), characters]))
        if own:
            yield from packed.together(hosts, own, " ", "\n")
            yield from packed.together(hosts, own[::-1], "\n")
            yield from packed.together(hosts, own, "")
        yield from packed.together(hosts, pieces, "\n", " ")
        yield from packed.together(hosts, [self.stock.blocks], " ")
        if vocabulary := self.inert(self.vocabulary()):
            yield from packed.for_the_tokenizer(
                hosts, " ".join([*pieces, self.stock.blocks, "".join(vocabulary)])
            )
            yield from packed.for_the_tokenizer(
                hosts, "".join(f"a {text} \n{text}b{text}" for text in own[-80:])
            )
        numbers = [n + step for n in hints.numbers[-40:] for step in (-1, 0, 1)]
        yield from packed.as_values(hosts, [*INTEGERS, *FLOATS, *numbers, *(-n for n in numbers)])
        yield from packed.as_values(hosts, [*own, *(piece for piece in pieces if len(piece) < 80)])
        if self.subject.adapter or self.subject.parser:
            words = self.inert(dict.fromkeys([*hints.tested, *own]))[: 2 * _MOST_ALONE]
            yield from packed.as_names(
                hosts, [*words, *(f"{word}x" for word in words[:16]), *(f"x{word}" for word in words[:16])]
            )

    def from_code(self) -> Iterator[Case]:
        """What the code looks for, as the whole of each field, and at both ends of it."""
        firsts, others = [found[:1] for found in self.matches], [found[1:] for found in self.matches]
        lengths = ["x" * number for number in self.hints.numbers if 4 < number < 5000][-4:]
        strings = [*self.turned(self.hints.tested)[:_MOST_ALONE], *chain(*firsts)]
        hosts = self.hosts
        for text in strings:
            yield filled(hosts.brief, "@", text)
        for text in strings:
            yield filled(hosts.chat, "@ {} @", text)
        rest = [text for text in self.turned(self.hints.mentioned) if text not in strings] if strings else []
        for text in [*lengths, *chain(*others), *rest[:_MOST_ALONE]]:
            yield filled(hosts.brief, "@", text)

    def wholes(self) -> Iterator[Case]:
        """Each piece as the whole of each field. Those for which that matters most come first."""
        first = [piece for name in WHOLES for piece in self.stock.pack[name]]
        rest = [piece for piece in self.pieces if piece not in first]
        for number, piece in enumerate([*self.turned(first), *self.turned(rest)], self.stock.offset):
            yield filled(self.hosts.chat if number % 4 == 0 else self.hosts.brief, "@", piece)

    def conversations(self) -> Iterator[Case]:
        """Each is followed by its earlier states, and by itself with other text."""
        stock, contract = self.stock, self.subject.contract
        strings = [*self.hints.literals, *self.hints.tested, *chain.from_iterable(self.matches)]
        marked = [
            pattern.format(*pair)
            for pattern, *pair in zip(
                cycle(("{} {}", "{1}{0}", "{1}", "{0}\n{1}\n{0}")), stock.texts, self.turned(strings)[:8]
            )
        ]
        spoken = [*stock.texts, *self.turned(self.pieces)[:24], *(text for text in marked if text.strip())]
        material = Material(
            content=st.sampled_from([*spoken, "", "", " "]),
            text=st.sampled_from(spoken),
            uses=st.sampled_from(stock.uses),
            results=st.sampled_from([*stock.results, *spoken[-12:]]),
            ids=st.sampled_from(stock.ids),
        )
        strategy = st.one_of([cases(contract, plan, material=material) for plan in _PLANS])
        for number in count():
            for case in draw(strategy, _CONVERSATIONS_AT_ONCE, f"{self.seed}/{number}"):
                yield case
                yield from _earlier(case)


def _earlier(case: Case) -> Iterator[Case]:
    """The requests that a client sent on its way to this one."""
    for end in range(len(case.messages) - 1, 0, -1)[:3] if len(case.messages) < 24 else ():
        role = case.messages[end - 1]["role"]
        if role not in ("system", "developer"):
            yield case.replace(messages=case.messages[:end]).in_mode(
                "closed" if role == "assistant" else "answer"
            )
