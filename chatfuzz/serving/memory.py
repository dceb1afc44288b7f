"""Find state that an adapter keeps between requests, in a way that a fresh process can repeat."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, count

from chatfuzz.compare import texts
from chatfuzz.compare.difference import Difference
from chatfuzz.compare.placeholders import without_dates
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, Json, function_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.extent import Extent
from chatfuzz.data.fields import MESSAGE_KINDS, rewrite
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.serving.samples import asking, tool


@dataclass(frozen=True)
class Leak:
    difference: Difference
    before: Outcome
    after: Outcome


class Memory:
    def __init__(self, adapter: Adapter, contract: Contract, read: Callable[[Outcome], str]) -> None:
        self._adapter = adapter
        self._read = read
        self._canary = _plain("canary")
        self._fresh = adapter.serve(self._canary)
        """Its prompt before any other request could leave something behind."""
        self._carried: dict[str, Json] = {}
        """The latest tools, documents and template arguments that it was sent."""
        self._words = count()
        self.constant = self._probe(contract)
        """A leak that fixed requests show. Every case reproduces it, since they are sent at the start."""
        self.leaky = self.constant is not None
        self._last = adapter.serve(self._canary)
        self._culprits: dict[str, Leak] = {}

    def serve(self, case: Case) -> Outcome:
        options = self._carried.get("chat_template_kwargs", {}) | case.chat_template_kwargs
        sent = {"tools": case.tools, "documents": case.documents, "chat_template_kwargs": options}
        self._carried |= {name: value for name, value in sent.items() if value}
        return self._adapter.serve(case)

    def own(
        self,
        case: Case,
        reply: Outcome,
        found: list[Difference],
        examine: Callable[[Case, Outcome], list[Difference]],
    ) -> list[Difference]:
        """Those of a case's differences that no earlier request has caused.

        The leak is taken away or allowed for, and what remains is judged: a plain request goes first, to take
        whatever waits; the case gets a word that no cache has seen; and the reference is also tried with the
        settings of earlier requests.
        """
        if self._adapter.remote and not self.leaky and not self.same(reply, again := self.serve(case)):
            self.leaky = True
            self._culprits[case.key] = self.leak("sent again, this request", reply, again)
        if not self.leaky:
            return found
        self.serve(self._canary)
        suffered = {d.label for d in examine(self._canary, self.serve(self._canary))}
        suffered -= {d.label for d in examine(self._canary, self._fresh)}
        word = f"q{next(self._words)}q"
        fresh = rewrite(case, lambda f: _with_word(f.text, word) if f.kind in MESSAGE_KINDS else f.text)
        answer = self.serve(fresh)
        remaining = {difference.label for difference in found} - suffered
        # Each combination costs a diagnosis, so tools that the prompt does not name are not tried.
        text = self._read(answer)
        shown = any(str(function_of(one).get("name")) in text for one in self._carried.get("tools", ()))
        likely = [name for name in self._carried if name != "tools" or shown or answer.refusal is not None]
        for size in range(len(likely) + 1):
            for names in combinations(likely, size):
                if remaining:
                    carried = fresh.replace(**{name: self._carried[name] for name in names})
                    remaining &= {difference.label for difference in examine(carried, answer)}
        return [difference for difference in found if difference.label in remaining]

    def after(self, case: Case) -> Leak | None:
        """Call when a case has been served: does an unrelated request now get another prompt?

        That blames the request that leaves something behind, and not the one that suffers from it.
        """
        if self.constant is not None:
            return self.constant
        before, after = self._last, self._adapter.serve(self._canary)
        if not self.same(before, after):
            self.leaky = True
            self._culprits[case.key] = self.leak("after this request, an unrelated one", before, after)
            self._last = self._adapter.serve(self._canary)
        # What stays behind for good changes nothing the second time.
        return self._culprits.get(case.key)

    def same(self, one: Outcome, other: Outcome) -> bool:
        if one == other or (one.refusal is not None and other.refusal is not None):
            return True
        first, second = self._read(one), self._read(other)
        return first != second and without_dates(first) == without_dates(second)

    def leak(self, what: str, before: Outcome, after: Outcome, extent: Extent = frozenset()) -> Leak:
        hunk = next(texts.hunks(self._read(before), self._read(after)), None)
        how = after.refusal or (texts.change(*hunk) if hunk else "the same text has other IDs")
        return Leak(
            Difference(Damage.STATE, f"{what} gets another prompt: {how}", extent=extent), before, after
        )

    def _probe(self, contract: Contract) -> Leak | None:
        """Send a request after a near copy of it, and compare with how it fared alone.

        Each round has a fresh word in its texts, so that a cache on part of the request holds the near copy's
        prompt and nothing older.
        """
        words = (f"probe{a}{b}" for a in "klmn" for b in "abcdefghijklmnopqrstuvwxyz")
        leaks = []
        for request in (_plain, lambda word: _rich(word, contract)):
            alone = None
            for what, copy in _near_copies(contract):
                if alone is None:
                    alone = self.serve(request(first := next(words)))
                word = next(words) if first in self._read(alone) else first
                self.serve(copy(request(word)))
                reply = self.serve(request(word))
                # A gateway may write some fields in capitals.
                text = self._read(alone).replace(first, word).replace(first.upper(), word.upper())
                expected = Outcome(text=text)
                if alone.refusal is None and not self.same(expected, Outcome(text=self._read(reply))):
                    leaks.append((what, expected, reply))
                    alone = None  # What has stayed behind is no leak of the next request.
        if not leaks:
            return None
        what, expected, reply = leaks[0]
        extent = frozenset(f"after {what}" for what, _, _ in leaks)
        return self.leak(f"a request that follows {what}", expected, reply, extent)


def _plain(word: str) -> Case:
    return asking(f"Say {word}.")


def _rich(word: str, contract: Contract) -> Case:
    system = (
        [] if contract.roles.system.policy == "refuse" else [{"role": "system", "content": f"Be {word}."}]
    )
    return Case(system + _plain(word).messages, [tool(f"Find {word}.")] if contract.tools.supported else None)


def _near_copies(contract: Contract) -> Iterator[tuple[str, Callable[[Case], Case]]]:
    user, answer = {"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Noted."}
    system = {"role": "system", "content": "Earlier rule."}
    yield "itself", lambda case: case
    yield "one with another system message", lambda c: c.replace(messages=[system, c.messages[-1]])
    yield "one with more history", lambda c: c.replace(messages=[user, answer, c.messages[-1]])
    yield "one that goes on", lambda c: c.replace(messages=[*c.messages, answer, user])
    yield "one with the flag off", lambda c: c.in_mode("closed")
    yield "a prefill", lambda c: c.replace(messages=[*c.messages, answer]).in_mode("prefill")
    if contract.tools.supported:
        yield "one with other tools", lambda c: c.replace(tools=[tool("Earlier.")])
    if contract.content.documents:
        yield "one with documents", lambda c: c.replace(documents=[{"title": "Earlier", "text": "Earlier."}])
    if switch := contract.reasoning.switch:
        yield f"one with {switch} on", lambda c: c.replace(chat_template_kwargs={switch: True})
        yield f"one with {switch} off", lambda c: c.replace(chat_template_kwargs={switch: False})


def _with_word(text: str, word: str) -> str:
    """After its first letter or digit, where it changes no edge and no marker."""
    return re.sub(r"(?<![\w<\[/|])\w", lambda match: match[0] + word, text, count=1)
