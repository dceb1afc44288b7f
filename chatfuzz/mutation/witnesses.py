"""Show that a mutant changes something, with far more cases than the run under test has."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

from chatfuzz.data.case import Case
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite
from chatfuzz.data.results import Side
from chatfuzz.data.serving import Reply
from chatfuzz.diffing.cases import cases_for
from chatfuzz.engine.reducer import reduce
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, fixed_cases, random_cases
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.mutation.adapters import AdapterFault, FaultyAdapter
from chatfuzz.mutation.mutants import Mutant
from chatfuzz.mutation.results import Witness
from chatfuzz.rendering.evidence import evidence_of, side_of
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.probes import template_probes

FACTOR = 10
"""How many times the default run's budget the search has."""
_SEEDS = 5
_FAR = 1_000_003
"""Added to the seed, so that the search repeats no random case of the run under test."""

Outcome = str | list[int] | None
"""Two failures are alike: neither gives the model anything."""


class Witnesses:
    """The original's side is rendered here once, for all mutants."""

    def __init__(self, subject: Subject, seed: int = 0, examples: int = FACTOR * DEFAULT_EXAMPLES) -> None:
        self.subject = subject
        self.fixed = [*fixed_cases(subject), *template_probes(subject.contract, subject.analysis)]
        each, seed = examples // _SEEDS, seed + _FAR
        cases = chain(
            self.fixed,
            cases_for(subject, subject, 2 * each, seed),
            *(islice(random_cases(subject, seed + n), each) for n in range(2, _SEEDS)),
        )
        unique = {case.key: case for case in cases}.values()
        rendered = [(case, _text(subject.reference.render(case))) for case in unique]
        self.pool = sorted(rendered, key=lambda entry: self._rank(*entry))

    def _rank(self, case: Case, text: str | None) -> tuple[bool, bool]:
        """A witness says more if the contract accepts it, and if the original has a prompt for it."""
        return self.subject.contract.refusal(case) is not None, text is None

    def compiles(self, mutant: Mutant) -> bool:
        if isinstance(mutant, AdapterFault):
            return True
        outcome = Reference(self.subject.bundle.with_template(mutant.template)).render(self.fixed[0])
        return not (isinstance(outcome, Failure) and outcome.kind == "syntax")

    def find(self, mutant: Mutant) -> Case | None:
        pair = _Pair(self.subject, mutant)
        triggered = ((case, _text(self.subject.reference.render(case))) for case in self._triggered(mutant))
        return next((case for case, text in chain(triggered, self.pool) if pair.differ(case, text)), None)

    def reduced(self, mutant: Mutant, case: Case) -> Witness:
        pair, contract = _Pair(self.subject, mutant), self.subject.contract
        rank = self._rank(case, _text(self.subject.prompt(case)))

        def fails(candidate: Case) -> bool:
            text = _text(self.subject.prompt(candidate))
            return self._rank(candidate, text) <= rank and pair.differ(candidate, text)

        case = reduce(case, fails, contract, retype=True).case
        before, after = pair.outcomes(case, _text(self.subject.prompt(case)))
        evidence = evidence_of(self._side("mutant", after), self._side("original", before))
        return Witness(case=case.to_dict(), accepted=contract.refusal(case) is None, evidence=evidence)

    def _side(self, label: str, outcome: Outcome) -> Side:
        reference = self.subject.reference
        if isinstance(outcome, list):
            return side_of(reference, label, reference.decode(outcome), outcome)
        return side_of(reference, f"{label} (no prompt)" if outcome is None else label, outcome or "")

    def _triggered(self, mutant: Mutant) -> Iterator[Case]:
        """A fault that needs what the generator never writes must count too, so its operator says what."""
        if isinstance(mutant, AdapterFault) or not mutant.edit.trigger:
            return
        for case in self.fixed:
            if self.subject.contract.refusal(case) is None:
                yield rewrite(case, partial(_surrounded, mutant.edit.trigger))


def _surrounded(trigger: str, field: Field) -> str:
    return field.text if field.kind in NAME_KINDS or not field.text else trigger + field.text + trigger


def _text(outcome: str | Failure) -> str | None:
    return outcome if isinstance(outcome, str) else None


class _Pair:
    def __init__(self, subject: Subject, mutant: Mutant) -> None:
        self.reference = subject.reference
        self.mutated = (
            FaultyAdapter(subject, mutant)
            if isinstance(mutant, AdapterFault)
            else Reference(mutant.bundle(subject.bundle))
        )

    def outcomes(self, case: Case, text: str | None) -> tuple[Outcome, Outcome]:
        if isinstance(self.mutated, Reference):
            return text, _text(self.mutated.render(case))
        reply = Reply() if text is None else self.mutated.serve(case)
        return (text, reply.text) if reply.ids is None else (self.reference.encode(text or ""), reply.ids)

    def differ(self, case: Case, text: str | None) -> bool:
        before, after = self.outcomes(case, text)
        return before != after
