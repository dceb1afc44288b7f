"""The cases that a long run keeps: for each branch that it has reached, a small case that reaches it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from chatfuzz.coverage.code import CodeTracer, Step
from chatfuzz.coverage.tracker import Tracker
from chatfuzz.data.case import Case
from chatfuzz.loading.bundle import Bundle
from chatfuzz.rendering.rendering import Rendering

LARGEST = 40_000
"""The characters of a case that is still worth varying."""
TEMPLATE = ""
"""In the place of a module: the step is a branch of the template, and has its number."""

_RAREST = 8
_MOST_VARIED = 200

Holders = dict[Step, Case | None]
"""None where only a case too large to keep has reached it."""


def improves(holders: Mapping[Step, Case | None], step: Step, case: Case | None) -> bool:
    """A case takes the place of one that is twice its size."""
    if step not in holders:
        return True
    held = holders[step]
    return case is not None and (held is None or 2 * len(case.key) < len(held.key))


def cases_of(holders: Holders) -> list[Case]:
    return list({case.key: case for case in holders.values() if case is not None}.values())


class Keeper(Tracker):
    """Unlike the bounded run's tracker it follows every case, since any text may open a branch."""

    def __init__(self, bundle: Bundle, tracer: CodeTracer, holders: Holders) -> None:
        super().__init__(bundle)
        self.holders = dict(holders)
        self._gained: Holders = {}
        self._tracer = tracer
        self._hits: Counter[Step] = Counter()
        self.reached.update({number: False for module, number, _ in holders if module == TEMPLATE})

    def observe(self, rendering: Rendering) -> None:
        case = rendering.case if len(rendering.case.key) <= LARGEST else None
        steps = [*self._branches_of(rendering), *sorted(self._tracer.steps)]
        self._tracer.steps.clear()
        self._hits.update(steps)
        for step in steps:
            if improves(self.holders, step, case):
                self.holders[step] = self._gained[step] = case

    def _branches_of(self, rendering: Rendering) -> Iterable[Step]:
        if self._ran_away or not self.branches:
            return ()
        before = dict(self.reached)
        self.reached.clear()
        self.follow(rendering.case)
        if rendering.refusal is None and rendering.canonical is not rendering:
            self.follow(rendering.canonical.case)
        steps = [(TEMPLATE, number, 0) for number in self.reached]
        self.reached.update(before)
        return steps

    def gains(self) -> Holders:
        """What has changed in `holders` since the last call."""
        gained, self._gained = self._gained, {}
        return gained

    def to_vary(self) -> list[Case]:
        """Half of the entries are the cases of the branches that were taken least."""
        rarest = cases_of(
            {step: self.holders[step] for step in sorted(self.holders, key=self._hits.__getitem__)}
        )
        del rarest[_MOST_VARIED:]
        return rarest + rarest[:_RAREST] * (len(rarest) // _RAREST)

    def name_of(self, step: Step) -> str:
        module, first, second = step
        if module == TEMPLATE:
            return f"line {self.branches[first].line}: {self.branches[first].label}"
        if not first:
            return f"{module}, line {second}"
        return f"{module}, line {first} to {second or 'the end of its function'}"
