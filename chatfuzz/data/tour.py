"""Every code point and every entry of a vocabulary, in legs that rounds, shards and nights can share out."""

from __future__ import annotations

import sys
from collections.abc import Collection
from functools import cache
from itertools import chain, zip_longest
from typing import Literal, NamedTuple

Kind = Literal["point", "entry"]

SURROGATES = range(0xD800, 0xE000)
"""No UTF-8 request can hold one."""
_POINTS_A_LEG = 4096
_ENTRIES_A_LEG = 2048
_TAGS = 0xE0000


class Leg(NamedTuple):
    kind: Kind
    span: range

    @property
    def size(self) -> int:
        unsendable = range(max(self.span.start, SURROGATES.start), min(self.span.stop, SURROGATES.stop))
        return len(self.span) - len(unsendable) * (self.kind == "point")


@cache
def legs_of(vocabulary: int) -> list[Leg]:
    """Stored files know a leg by its place in this list, so another order needs a migration."""

    def cut(kind: Kind, size: int, step: int) -> list[Leg]:
        return [Leg(kind, range(start, min(start + step, size))) for start in range(0, size, step)]

    points = cut("point", sys.maxunicode + 1, _POINTS_A_LEG)
    # The first two planes and the tags hold nearly all that code treats specially.
    points.sort(key=lambda leg: leg.span.start >= 0x20000 and leg.span.start != _TAGS)
    entries = cut("entry", vocabulary, _ENTRIES_A_LEG)
    return [leg for leg in chain.from_iterable(zip_longest(points, entries)) if leg]


def share_of(kind: Kind, vocabulary: int, passed: Collection[int]) -> tuple[int, int]:
    """How many code points or entries those legs hold, and how many there are."""
    sizes = {number: leg.size for number, leg in enumerate(legs_of(vocabulary)) if leg.kind == kind}
    return sum(sizes.get(number, 0) for number in set(passed)), sum(sizes.values())
