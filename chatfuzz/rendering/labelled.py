"""An adapter's labels, laid over the reference's prompt."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import accumulate

from chatfuzz.rendering.evidence import first_difference
from chatfuzz.rendering.rendering import NotApplicable, Rendering


class Labelled:
    """Answers by places in the twin's prompt. Only tokens that the adapter has too are spoken of."""

    def __init__(self, rendering: Rendering, ids: list[int], trained: list[int]) -> None:
        own, ends = rendering.ids, rendering.subject.reference.token_ends(rendering.text)
        if ends is None or len(ends) != len(own):
            raise NotApplicable("the tokenizer does not tell where its tokens stand")
        self._text, self._located = rendering.text, rendering.located
        self._starts = rendering.alignment.starts
        if len(self._starts) != len(self._located.anchors) or rendering.alignment.reframing:
            raise NotApplicable("the text changes the prompt around it")
        self._twin_starts = [anchor.start for anchor in self._located.anchors]
        self._edges = list(accumulate([0, *ends], max))
        head = _shared(own, ids)
        tail = _shared(own[head:][::-1], ids[head:][::-1])
        self.cut = head if head == len(ids) < len(own) else None
        """How many tokens there are, if the adapter's IDs are the start of the reference's."""
        labelled, shift = set(trained), len(ids) - len(own)
        self._flags = [
            n in labelled if n < head else n + shift in labelled if n >= len(own) - tail else None
            for n in range(len(own))
        ]

    def covered(self, start: int, end: int) -> str:
        """The trained tokens that end here. One that reaches into what follows belongs to that."""
        first, last = (bisect_right(self._edges, self._real(char)) - 1 for char in (start, end))
        return "".join(self._spelt(n) for n in range(first, last) if self._flags[n])

    def left_out(self, start: int, end: int) -> str:
        """White space does not count: it may be merged with the end of the prompt."""
        start, end = self._real(start), self._real(end)
        tokens = range(bisect_right(self._edges, start) - 1, bisect_left(self._edges, end))
        left = (n for n in tokens if n < len(self._flags) and self._flags[n] is False)
        return "".join(self._spelt(n, start, end) for n in left).strip()

    def is_cut_before(self, char: int) -> bool:
        return self.cut is not None and self._edges[self.cut] < self._real(char)

    def _spelt(self, token: int, start: int = 0, end: int | None = None) -> str:
        """The bytes of one character are several tokens, and each stands for the whole of it."""
        stop = self._edges[token + 1]
        begin = min(self._edges[token], max(stop - 1, 0))
        return self._text[max(begin, start) : stop if end is None else min(stop, end)]

    def _real(self, char: int) -> int:
        place = bisect_left(self._twin_starts, char)
        if place == len(self._starts):
            return max(0, len(self._text) - (len(self._located.text) - char))
        return max(0, self._starts[place] - (self._twin_starts[place] - char))


def _shared(left: list[int], right: list[int]) -> int:
    difference = first_difference(left, right)
    return len(left) if difference is None else difference
