"""The part of the stream that Hypothesis draws. A draw is dear, so each one feeds several cases."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain, count, cycle, islice
from typing import Any, TypeVar

from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from chatfuzz.data.case import Case, Mode
from chatfuzz.data.situations import INSTRUCTIONS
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
from chatfuzz.strategies.values import FLOATS, INTEGERS, SHAPED

T = TypeVar("T")

_BATCH = 480
"""Cases from one stock."""
_CONVERSATIONS_AT_ONCE = 12
_MOST_PATTERNS = 40
_MOST_STRINGS = 400
_MOST_ALONE = 32
_LONGEST_PIECE = 5000
_PLANS = (
    Plan(),
    Plan(irregular=False, shapes=False, extras=False),
    Plan(shapes=False, extras=False),
    Plan(tools=False, shapes=False),
    Plan(reasoning=False, irregular=False),
    Plan(tools=False, reasoning=False, extras=False),
)


class Stock:
    """The draws that do not depend on the subject, each made when it is first needed."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        parts = st.tuples(packed.packs(), every_block(), places(10_000))
        self.pack, self.blocks, self.offset = draw(parts, 1, seed)[0]
        self.pieces = list(chain.from_iterable(self.pack.values()))

    @cached_property
    def texts(self) -> list[str]:
        return draw(texts(blank=False), 20, self._seed)

    @cached_property
    def _short(self) -> st.SearchStrategy[str]:
        return st.sampled_from(sorted(self.texts, key=len)[:14])

    @cached_property
    def results(self) -> list[str]:
        return draw(tool_results(self._short), 8, self._seed)

    @cached_property
    def uses(self) -> list[Use]:
        return draw(tool_uses(self._short), 8, self._seed)

    def turned(self, items: Sequence[T]) -> list[T]:
        """From a place that depends on the seed, so that other seeds reach what this one has no room for."""
        start = self.offset % max(len(items), 1)
        return [*items[start:], *items[:start]]


stock_for = lru_cache(maxsize=2)(Stock)


def drawn_cases(subject: Subject, hints: Hints, seed: int) -> Iterator[Case]:
    """Without end. The densest come first, and then the kinds take turns."""
    for number in count():
        batch = _Batch(subject, hints, f"{seed}/{number}")
        from_code = batch.from_code()
        kinds = (from_code, batch.wholes(), from_code, batch.conversations())
        turns = (case for kind in cycle(kinds) for case in islice(kind, 1))
        yield from islice(chain(batch.dense_from_code(), batch.dense(), turns), _BATCH)


class _Batch:
    def __init__(self, subject: Subject, hints: Hints, seed: str) -> None:
        self.subject = subject
        self.hints = hints
        self.seed = seed
        self.hosts = Hosts(subject.contract)
        self.stock = stock_for(seed)
        self.switch = any_of(tuple(subject.contract.signs))

    def inert(self, pieces: Iterable[str]) -> list[str]:
        """Without the template's switches: beside one, the rest of a text could not be judged."""
        return [text for piece in dict.fromkeys(pieces) if (text := self.switch.sub("", piece))]

    def matching(self, patterns: dict[str, int]) -> list[list[str]]:
        """A few matches of each pattern. One that Hypothesis cannot draw from gives none."""
        found = []
        for source in self.stock.turned(list(patterns))[:_MOST_PATTERNS]:
            with suppress(ValueError, HypothesisException, NotImplementedError):
                drawn = draw(matches(source, patterns[source]), 3, self.seed)
                found.append([text for text in dict.fromkeys(drawn) if 0 < len(text) < _LONGEST_PIECE])
        return found

    @cached_property
    def matches(self) -> list[list[str]]:
        return self.matching(self.hints.patterns)

    def dense_from_code(self) -> Iterator[Case]:
        """Every string, match and number of an adapter or a parser, as text, as a value and as a name."""
        hosts, hints = self.hosts, self.hints
        near = sorted({number + step for number in hints.numbers[-_MOST_STRINGS:] for step in (-1, 0, 1)})
        characters = "".join(chr(n) for n in near if 0x80 <= n <= sys.maxunicode and not 0xD800 <= n < 0xE000)
        strings = (self.stock.turned(found)[:_MOST_STRINGS] for found in (hints.tested, hints.mentioned))
        own = self.inert([*chain(*strings, *self.matches), characters])
        if own:
            yield from packed.together(hosts, own, " ", "\n")
            yield from packed.together(hosts, own[::-1], "\n", "")
            # A parser may be able to read nothing but plain text.
            yield filled(hosts.write("user assistant"), "{} @ {}", " ".join(own))
        yield from packed.as_values(hosts, [*own, *near, *(-number for number in near)])
        words = own[: 2 * _MOST_ALONE]
        affixed = (form.format(word) for word in words[:16] for form in ("{}x", "x{}"))
        yield from packed.as_names(
            hosts, [*words, *affixed], [*words[:16], *self.inert(chain(*self.matches))[:16]]
        )

    def dense(self) -> Iterator[Case]:
        hosts, stock = self.hosts, self.stock
        pieces = self.inert(stock.pieces)
        yield from packed.together(hosts, pieces, "\n", " ")
        yield from packed.together(hosts, [stock.blocks], " ")
        yield from packed.as_values(hosts, [*INTEGERS, *FLOATS, *SHAPED, *(p for p in pieces if len(p) < 60)])
        if self.subject.paths:  # Templates hardly look at what a text is, and code often does.
            yield from packed.as_messages(hosts, self.inert(chain(*map(stock.pack.__getitem__, WHOLES))))
        tokenizer: Any = self.subject.bundle.tokenizer
        if tokenizer is not None:
            ids = range(stock.offset % 97, tokenizer.vocab_size, tokenizer.vocab_size // 300 + 1)
            entries = self.inert(self.subject.reference.decode([number]) for number in ids) or ["a"]
            merged = draw(vocabulary_text(entries), 8, self.seed)
            yield from packed.for_the_tokenizer(hosts, " ".join([*pieces, stock.blocks, *merged, *entries]))
            own = [*self.hints.tokens, *chain(*self.matching(self.hints.token_patterns))]
            yield from packed.for_the_tokenizer(hosts, "".join(f"a {text} \n{text}b{text}" for text in own))

    def from_code(self) -> Iterator[Case]:
        """What the code looks for, as the whole of each field, and at both ends of it."""
        hosts, hints, turned = self.hosts, self.hints, self.stock.turned
        firsts, others = [found[:1] for found in self.matches], [found[1:] for found in self.matches]
        likeliest = [*turned(hints.tested)[:_MOST_ALONE], *chain(*firsts)]
        yield from (filled(hosts.brief, "@", text) for text in likeliest)
        yield from (filled(hosts.chat, "@ {} @", text) for text in likeliest)
        lengths = ["x" * number for number in hints.numbers if 4 < number < _LONGEST_PIECE][-4:]
        rest = [text for text in turned(hints.mentioned) if text not in likeliest][:_MOST_ALONE]
        yield from (filled(hosts.brief, "@", text) for text in [*lengths, *chain(*others), *rest])

    def wholes(self) -> Iterator[Case]:
        """The pieces that matter as the whole of a field, each in every field."""
        pieces = self.stock.turned([piece for name in WHOLES for piece in self.stock.pack[name]])
        for number, piece in enumerate(pieces, self.stock.offset):
            yield filled(self.hosts.chat if number % 4 == 0 else self.hosts.brief, "@", piece)

    def material(self) -> Material:
        stock, hints = self.stock, self.hints
        strings = stock.turned([*hints.literals, *hints.tested, *chain(*self.matches)])[:6]
        patterns = cycle(("{} {}", "{1}{0}", "{1}", "{0}\n{1}\n{0}"))
        marked = (
            pattern.format(*pair) for pattern, *pair in zip(patterns, stock.texts, strings, strict=False)
        )
        spoken = [*stock.texts, *stock.turned(stock.pieces)[::8], *filter(str.strip, marked)]
        return Material(
            content=st.sampled_from([*spoken, "", "", " "]),
            text=st.sampled_from(spoken),
            uses=st.sampled_from(stock.uses) if self.hosts.calls else st.nothing(),
            results=st.sampled_from([*stock.results, *spoken[-8:]]) if self.hosts.calls else st.nothing(),
            ids=id_forms(),
        )

    def conversations(self) -> Iterator[Case]:
        """Each is followed by its earlier states. Short ones come again, with one piece as each text."""
        material, contract = self.material(), self.subject.contract
        strategy = st.one_of([cases(contract, plan, material=material) for plan in _PLANS])
        pieces = cycle(self.stock.turned([piece for piece in self.stock.pieces if len(piece) < 200]))
        for number in count():
            for drawn in draw(strategy, _CONVERSATIONS_AT_ONCE, f"{self.seed}/{number}"):
                for case in (drawn, *_earlier(drawn)):
                    yield case
                    if len(case.messages) < 6 and contract.refusal(case) is None:
                        yield filled(case, "@", next(pieces), keep=("argument", "choice"))


def _earlier(case: Case) -> Iterator[Case]:
    """The last requests that a client sent on its way to this one."""
    for end in range(len(case.messages) - 1, 0, -1)[:3] if len(case.messages) < 12 else ():
        role = case.messages[end - 1]["role"]
        if role not in INSTRUCTIONS:
            mode: Mode = "closed" if role == "assistant" else "answer"
            yield case.replace(messages=case.messages[:end]).in_mode(mode)
