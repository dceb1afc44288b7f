"""Shrink a failing case, whatever its origin, until nothing in it can go."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.features import features_of, weight
from chatfuzz.reduce.moves import deletions, moves
from chatfuzz.reduce.texts import residue, simplify_texts, with_placeholders

MOST_ATTEMPTS = 4000
_CHARACTERS_EACH = 10_000
"""What an attempt may hold on average: where only a very large case fails, each of them is costly."""
_BEYOND_ASCII = frozenset({"symbol", "combining", "invisible"})


@dataclass(frozen=True)
class Reduction:
    case: Case
    features: frozenset[str]
    """What the fault needs, in its most ordinary form."""
    sufficient: frozenset[str]
    """The least of the given case's own features that still fail."""


def reduce(
    case: Case,
    fails: Callable[[Case], bool],
    contract: Contract,
    *,
    retype: bool = False,
    attempts: int = MOST_ATTEMPTS,
) -> Reduction:
    """Only take features away at first, so that the case cannot slip to another fault; then trade them.

    With `retype`, text and values may be traded too. That suits damage whose name already tells its cause.
    """
    reducer = _Reducer(case, fails, contract, retype, attempts)
    reducer.settle(trade=False)
    sufficient = reducer.features
    reducer.settle(trade=True)
    case, features = reducer.case, reducer.features
    # A message may still be there only to keep the history regular. It goes if the fault stays the same one.
    for shorter in deletions(case):
        if len(shorter.messages) == len(case.messages) - 1 and reducer.fails(shorter):
            again = _Reducer(shorter, reducer.fails, contract, retype, attempts)
            again.settle(trade=True)
            if again.features == features:
                return Reduction(shorter, features, sufficient)
    return Reduction(case, features, sufficient)


def removals(case: Case, contract: Contract) -> Iterator[Case]:
    """Cases that each lack something of this one: the odd text of one field, or one part of its structure."""
    for own in residue(case):
        yield with_placeholders(case, contract.tools.call_id, own.__eq__)
    yield from moves(case, contract.reasoning, retype=False)


class _Reducer:
    def __init__(
        self, case: Case, fails: Callable[[Case], bool], contract: Contract, retype: bool, attempts: int
    ) -> None:
        self.attempts = attempts
        self.case = case
        self.test = fails
        self.switches = contract.signs
        self.ids = contract.tools.call_id
        self.reasoning = contract.reasoning
        self.retype = retype
        self.features = features_of(case, self.switches)
        self.verdicts: dict[int, bool] = {}
        self.spent = 0

    @property
    def exhausted(self) -> bool:
        return len(self.verdicts) >= self.attempts or self.spent > self.attempts * _CHARACTERS_EACH

    def fails(self, case: Case) -> bool:
        key = hash(case.key)
        if key not in self.verdicts:
            if self.exhausted:
                return False
            self.spent += len(case.key)
            self.verdicts[key] = self.test(case)
        return self.verdicts[key]

    def settle(self, trade: bool) -> None:
        seen = set()
        while self.case.key not in seen:
            seen.add(self.case.key)
            while any(
                self.attempt(move, trade, smaller=True)
                for move in moves(self.case, self.reasoning, retype=self.retype)
            ):
                pass
            simplify_texts(
                lambda: self.case, lambda case: self.attempt(case, trade and self.retype), self.ids
            )

    def attempt(self, case: Case, trade: bool, smaller: bool = False) -> bool:
        if case.key == self.case.key:
            return not smaller
        if self.exhausted or self.verdicts.get(hash(case.key)) is False:
            return False
        features = features_of(case, self.switches)
        # A letter stands for every other kind of character beyond ASCII, where it fails as well.
        allowed = self.features | {"non_ascii"} if self.features & _BEYOND_ASCII else self.features
        if not (trade or features <= allowed) or weight(features) > weight(self.features):
            return False
        if (
            smaller
            and features == self.features
            and (len(case.key), case.key) >= (len(self.case.key), self.case.key)
        ):
            return False
        if not self.fails(case):
            return False
        self.case, self.features = case, features
        return True
