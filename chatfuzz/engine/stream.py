"""The one source of cases. Each carries its origin, and one stream feeds every property."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from chatfuzz.data.case import Case, Origin
from chatfuzz.data.errors import CaseError
from chatfuzz.data.shapes import canonical
from chatfuzz.engine.drawn import drawn_cases
from chatfuzz.engine.pressure import pressure_cases
from chatfuzz.engine.variables import variable_cases
from chatfuzz.loading.casefile import parse_case
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import contains_any, mark
from chatfuzz.strategies.custom import CaseStrategy
from chatfuzz.strategies.drawing import draw
from chatfuzz.strategies.hints import hints_of
from chatfuzz.strategies.probes import generous, null_probes, template_probes
from chatfuzz.strategies.strains import strained
from chatfuzz.strategies.sweeps import sweeps
from chatfuzz.strategies.transitions import matrix

DEFAULT_EXAMPLES = 600
ROUND = 300
"""The random cases of one seed of the long run."""


def gate_cases(
    subject: Subject, examples: int, seed: int, custom: Sequence[CaseStrategy] = ()
) -> Iterator[Case]:
    """The bounded run's. A template that is not the approved one also gets what tells two templates apart."""
    yield from fixed_cases(subject)
    if examples:
        yield from _from("sweep", pressure_cases(subject))
        yield from generated_cases(subject, examples, seed, custom)
    if examples and subject.approved is not None:
        probes = list(_distinct(chain(*map(probe_cases, (subject.approved, subject))), [subject]))
        yield from probes
        yield from _from("probe", islice(strained(probes, subject.approved, subject), 2 * examples))


def round_cases(subject: Subject, seed: int, custom: Sequence[CaseStrategy] = ()) -> Iterator[Case]:
    """One round of the long run."""
    yield from islice(random_cases(subject, seed), ROUND)
    for strategy in custom:
        yield from custom_cases(subject, strategy, max(ROUND // 3 // len(custom), 1), seed)


def contrast_cases(old: Subject, new: Subject, examples: int, seed: int) -> Iterator[Case]:
    """For two sides: both matrices and their probes, then `examples` more, a third of them under strain."""
    fixed = list(
        _distinct(chain(*(f(s) for s in (old, new) for f in (fixed_cases, probe_cases))), (old, new))
    )

    def further() -> Iterator[Case]:
        # This renders the fixed cases, so it waits until they have shown that neither side runs away.
        hard = list(_from("probe", islice(strained(fixed, old, new), examples // 3)))
        for number, subject in enumerate((old, new)):
            # Where the contracts agree, another seed keeps the second half from repeating the first.
            yield from generated_cases(subject, (examples - len(hard) + 1) // 2, 2 * seed + number)
        yield from hard

    return _distinct(chain(fixed, further()), (old, new))


def _from(origin: Origin, cases: Iterable[Case]) -> Iterator[Case]:
    return (case if case.origin == "probe" else case.coming_from(origin) for case in cases)


def _distinct(cases: Iterable[Case], subjects: Sequence[Subject]) -> Iterator[Case]:
    """Each also in the wire shapes that either side is written for, since both may fail on any other."""
    seen = set()
    for case in cases:
        for form in (case, *(canonical(case, subject.contract.usual)[0] for subject in subjects)):
            if hash(form.key) not in seen:
                seen.add(hash(form.key))
                yield form.coming_from(case.origin or "probe")


def fixed_cases(subject: Subject) -> Iterator[Case]:
    """The matrix. A case that is its own twin costs one render, not two."""
    contract = subject.contract
    cases = (c if contains_any(c.key, contract.signs) else mark(c, contract).case for c in matrix(contract))
    return _from("matrix", cases)


def probe_cases(subject: Subject) -> Iterator[Case]:
    """Guesses at the template's own arguments, keys and half-supported features."""
    contract = generous(subject.contract, subject.analysis)
    probes = chain(matrix(contract), template_probes(contract, subject.analysis), null_probes(contract))
    return _from("probe", probes)


def swept_cases(subject: Subject) -> Iterator[Case]:
    return _from(
        "sweep", sweeps(subject.contract, subject.analysis, hints_of(subject), variable_cases(subject))
    )


def generated_cases(
    subject: Subject, examples: int, seed: int, custom: Sequence[CaseStrategy] = ()
) -> Iterator[Case]:
    """Sweeps get up to two thirds of `examples`, a project's own strategies a quarter, chance the rest."""
    swept = list(islice(swept_cases(subject), examples * 2 // 3))
    yield from swept
    own = max(examples // 4 // len(custom), 1) if custom else 0
    made = len(swept)
    for strategy in custom:
        for case in custom_cases(subject, strategy, own, seed):
            made += 1
            yield case
    yield from islice(random_cases(subject, seed), max(examples - made, 0))


def random_cases(subject: Subject, seed: int) -> Iterator[Case]:
    """What Hypothesis draws, without end."""
    return _from("hypothesis", drawn_cases(subject, hints_of(subject), seed))


def custom_cases(subject: Subject, strategy: CaseStrategy, number: int, seed: int) -> Iterator[Case]:
    name = f"the strategy {strategy.name}"
    drawn = draw(strategy.factory(subject.contract), number, str(seed), simplest=True)
    if number and not drawn:
        raise CaseError(f"{name} gave no case: its filters reject nearly all that it draws.")
    cases = (one if isinstance(one, Case) else parse_case(one, name) for one in drawn)
    return _from("strategy", {case.key: case for case in cases}.values())
