"""Show that a mutant changes something, with far more cases than the run under test has."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from chatfuzz.compare.comparison import Comparison
from chatfuzz.compare.sides import Side
from chatfuzz.data.case import Case
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite
from chatfuzz.data.outcome import Outcome
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, contrast_cases, fixed_cases, probe_cases, random_cases
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.mutation.adapters import AdapterFault, FaultyAdapter
from chatfuzz.mutation.mutants import Mutant
from chatfuzz.mutation.results import Witness
from chatfuzz.reduce.reducer import reduce
from chatfuzz.rendering.evidence import evidence_of, side_of
from chatfuzz.rendering.subject import Subject

FACTOR = 10
"""How many times the default run's budget the search has."""
_SEEDS = 5
_FAR = 1_000_003
"""Added to the seed, so that the search repeats no random case of the run under test."""


class Witnesses:
    """The original's side is rendered here once, for all mutants."""

    def __init__(self, subject: Subject, seed: int = 0, examples: int = FACTOR * DEFAULT_EXAMPLES) -> None:
        self.subject = subject
        self.original = Side(subject)
        self.fixed = [*fixed_cases(subject), *probe_cases(subject)]
        each, seed = examples // _SEEDS, seed + _FAR
        cases = chain(
            contrast_cases(subject, subject, 2 * each, seed),
            *(islice(random_cases(subject, seed + n), each) for n in range(2, _SEEDS)),
        )
        answered = [
            (case, self.original.answer(case)) for case in {case.key: case for case in cases}.values()
        ]
        self.pool = sorted(answered, key=lambda entry: self._rank(*entry))

    def _rank(self, case: Case, ours: Outcome) -> tuple[bool, bool]:
        """A witness says more if the contract accepts it, and if the original has a prompt for it."""
        return self.subject.contract.refusal(case) is not None, ours.refusal is not None

    def compiles(self, mutant: Mutant) -> bool:
        if isinstance(mutant, AdapterFault):
            return True
        outcome = Reference(self.subject.bundle.with_template(mutant.template)).render(self.fixed[0])
        return not (isinstance(outcome, Failure) and outcome.kind == "syntax")

    def find(self, mutant: Mutant) -> Case | None:
        comparison = self._against(mutant)
        triggered = ((case, self.original.answer(case)) for case in self._triggered(mutant))
        for case, ours in chain(triggered, self.pool):
            if comparison.between(case, *comparison.levelled(case, ours, comparison.new.answer(case))):
                return case
        return None

    def reduced(self, mutant: Mutant, case: Case) -> Witness:
        comparison, contract = self._against(mutant), self.subject.contract
        rank = self._rank(case, self.original.answer(case))

        def fails(other: Case) -> bool:
            return self._rank(other, self.original.answer(other)) <= rank and bool(
                comparison.differences(other)
            )

        case = reduce(case, fails, contract, retype=True).case
        before, after = (
            side_of(
                self.subject.reference,
                f"{label} (no prompt)" if answer.refusal else label,
                answer.text or "",
                answer.ids,
            )
            for label, answer in zip(("original", "mutant"), comparison.outcomes(case) or (), strict=True)
        )
        return Witness(
            case=case.to_dict(), accepted=contract.refusal(case) is None, evidence=evidence_of(after, before)
        )

    def _against(self, mutant: Mutant) -> Comparison:
        subject = self.subject
        if isinstance(mutant, AdapterFault):
            return Comparison(self.original, Side(subject, FaultyAdapter(subject, mutant)))
        return Comparison(
            self.original, Side(Subject(Reference(mutant.bundle(subject.bundle)), subject.contract))
        )

    def _triggered(self, mutant: Mutant) -> Iterator[Case]:
        """A fault that needs what the generator never writes must count too, so its operator says what."""
        if isinstance(mutant, AdapterFault) or not mutant.edit.trigger:
            return
        for case in self.fixed:
            if self.subject.contract.refusal(case) is None:
                yield rewrite(case, partial(_surrounded, mutant.edit.trigger))


def _surrounded(trigger: str, field: Field) -> str:
    return field.text if field.kind in NAME_KINDS or not field.text else trigger + field.text + trigger
