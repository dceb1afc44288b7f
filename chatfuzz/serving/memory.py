"""Find state that an adapter keeps between requests, in a way that a fresh process can repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.serving import Adapter, Fault, Reply
from chatfuzz.serving import texts
from chatfuzz.serving.placeholders import without_dates
from chatfuzz.serving.samples import asking, tool

STATE = "state kept between requests"


@dataclass(frozen=True)
class Leak:
    fault: Fault
    before: Reply
    after: Reply


class Memory:
    def __init__(self, adapter: Adapter, contract: Contract, read: Callable[[Reply], str]) -> None:
        self._adapter = adapter
        self._read = read
        self._canary = _plain("canary")
        self.constant = self._probe(contract)
        """A leak that fixed requests show. Every case reproduces it, since they are sent at the start."""
        self.leaky = self.constant is not None
        self._last = adapter.serve(self._canary)
        self._culprits: dict[str, Leak] = {}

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

    def same(self, one: Reply, other: Reply) -> bool:
        if one == other or (one.refusal is not None and other.refusal is not None):
            return True
        first, second = self._read(one), self._read(other)
        return first != second and without_dates(first) == without_dates(second)

    def leak(self, what: str, before: Reply, after: Reply) -> Leak:
        hunk = next(texts.hunks(self._read(before), self._read(after)), None)
        how = after.refusal or (texts.change(*hunk) if hunk else "the same text has other IDs")
        return Leak(Fault(STATE, f"{what} gets another prompt: {how}"), before, after)

    def _probe(self, contract: Contract) -> Leak | None:
        """Send a request after a near copy of it, and compare with how it fared alone.

        Each round has a fresh word in its texts, so that a cache on part of the request holds the near copy's
        prompt and nothing older.
        """
        serve = self._adapter.serve
        words = (f"probe{a}{b}" for a in "klmn" for b in "abcdefghijklmnopqrstuvwxyz")
        for request in (_plain, lambda word: _rich(word, contract)):
            first = next(words)
            alone = serve(request(first))
            echoes = first in self._read(alone)
            for what, copy in _near_copies(contract):
                word = next(words) if echoes else first
                serve(copy(request(word)))
                reply = serve(request(word))
                expected = Reply(text=self._read(alone).replace(first, word))
                if alone.refusal is None and not self.same(expected, Reply(text=self._read(reply))):
                    return self.leak(f"a request that follows {what}", expected, reply)
        return None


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
