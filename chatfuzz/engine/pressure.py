"""Cases that press on what a gateway is declared to do: the edge of its window, and its sanitiser."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import chain

from chatfuzz.data.case import Case
from chatfuzz.data.fields import GROUPS, MESSAGE_KINDS, Field, fields_of, rewrite
from chatfuzz.data.situations import last_user
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.intent import Intent, NoRequest
from chatfuzz.strategies.hosts import Hosts, filled
from chatfuzz.strategies.transitions import with_content

_MOST_EXCHANGES = 128
_MOST_WORDS = 8192
"""In each field. With them the history has about 150,000 tokens."""
_MOST_MARKERS = 6
_WORDS = (" go", " ә")
"""A gateway may estimate a length from characters, which holds for one script at most."""
_WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def pressure_cases(subject: Subject) -> Iterator[Case]:
    intent = subject.intent
    if intent is None:
        return
    hosts = Hosts(subject.contract)
    if intent.functions or intent.promises.sanitises:
        yield from _forgeries(hosts, intent)
    if intent.functions or intent.promises.max_tokens:
        yield from _Window(hosts, intent).cases()


def _forgeries(hosts: Hosts, intent: Intent) -> Iterator[Case]:
    own = intent.own_markers[:_MOST_MARKERS]
    others = [marker for marker in intent.markers if marker not in intent.own_markers]
    for marker in (*own, *others[:1], *others[-1:]):
        yield from (filled(host, "{}@", marker) for host in hosts.both)
    for marker in own[:2]:
        start, end = marker[: len(marker) // 2], marker[len(marker) // 2 :]
        nested = [start * depth + inner + end * depth for depth in (1, 3) for inner in own[:2]]
        disguised = [start + "\u200b" + end, marker.translate(_WIDE), marker.replace("<", "&lt;")]
        for text in (marker * 2, f"\n{marker}\n{marker}", *nested, *disguised):
            yield filled(hosts.brief, "{}@", text)
        for index, message in enumerate(hosts.brief.messages):
            for texts in ([start, end], ["a", marker]) if message.get("content") else ():
                yield with_content(hosts.brief, index, [{"type": "text", "text": text} for text in texts])
    for marker in own[:1]:
        yield from (
            _marked(hosts.brief, kind, marker) for kind in {f.kind: 0 for f in fields_of(hosts.brief)}
        )
        if hosts.calls:
            yield hosts.calling({"k1": [{"k2": marker}]})


def _marked(case: Case, kind: str, marker: str) -> Case:
    return rewrite(case, lambda field: field.text + marker if field.kind == kind else field.text)


class _Window:
    """Finds by bisection where a history stops fitting. Only `expected` and the reference are asked."""

    def __init__(self, hosts: Hosts, intent: Intent) -> None:
        self._hosts, self._intent = hosts, intent
        self._exchange = "user call result assistant " if hosts.calls else "user assistant "

    def cases(self) -> Iterator[Case]:
        tools, system = "tools " * self._hosts.calls, self._hosts.system
        for start in dict.fromkeys([tools + system, ""]):
            yield from self._of_many_messages(start)
        for start, word in zip((tools + system, ""), _WORDS, strict=True):
            yield from self._of_long_messages(start, word)

    def _over(self, case: Case) -> bool:
        meant, budget = self._intent.meant(case), self._intent.promises.max_tokens
        if isinstance(meant, NoRequest):
            return True
        spoken = [[m for m in one.messages if m["role"] in ("user", "assistant")] for one in (meant, case)]
        return len(spoken[0]) < len(spoken[1]) or bool(
            budget and self._intent.count(meant.to_dict()) > budget
        )

    def _edge(self, make: Callable[[int], Case], most: int) -> int | None:
        """The least size that is over."""
        high = 1
        while not self._over(make(high)):
            if high >= most:
                return None
            high *= 2
        return bisect_left(range(high), True, high // 2, key=lambda size: self._over(make(size)))

    def _of_many_messages(self, start: str) -> Iterator[Case]:
        def history(exchanges: int, end: str = "user") -> Case:
            return self._hosts.write(start + self._exchange * exchanges + end)

        edge = self._edge(history, _MOST_EXCHANGES)
        if not edge:
            return
        loops = ["user call result", "user call result call result"] * self._hosts.calls
        if self._hosts.calls and self._hosts.contract.tools.parallel:
            loops.append("user call+call result result")
        for end in ("user", "user assistant", "user assistant user", *loops):
            yield from (history(size, end) for size in (edge - 1, edge))
        for instructions in ("system system", "system developer", "developer") if start else ():
            yield self._hosts.write(f"{instructions} {self._exchange * (2 * edge + 4)}user")
        if self._hosts.calls:
            yield history(0, "user " + "call result " * (2 * edge + 2))

    def _of_long_messages(self, start: str, word: str) -> Iterator[Case]:
        host = self._hosts.write(start + self._exchange * 4 + "user")
        last = last_user(host.messages)

        def history(words: int, more: int = 0) -> Case:
            def fill(field: Field) -> str:
                long = (
                    field.kind in (*MESSAGE_KINDS, "argument")
                    and GROUPS.get(field.kind, field.kind) != "system"
                )
                count = words * long + more * (field.message == last)
                return field.text and field.text + "q" + word * count

            return rewrite(host, fill)

        edge = self._edge(history, _MOST_WORDS)
        if not edge:
            return
        words, whole = edge - 1, len(host.messages) * edge
        exact = self._edge(lambda more: history(words, more), 2 * whole) or 0
        # The cut moves through each message of the first exchanges, and then past all but the last.
        steps = chain(
            range(-1, 2), (n * (words + 8) * 2 // 3 for n in range(1, 9)), (whole * 3 // 4, 4 * whole)
        )
        yield from (history(words, max(exact + step, 0)) for step in steps)
