"""The one source of cases. Each carries its origin, and one stream feeds every property."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

from chatfuzz.data.case import Case, Origin
from chatfuzz.data.shapes import canonical
from chatfuzz.loading.casefile import parse_case
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import contains_any, mark
from chatfuzz.strategies.conversations import Plan, make_case
from chatfuzz.strategies.custom import CaseStrategy
from chatfuzz.strategies.probes import generous, null_probes, template_probes
from chatfuzz.strategies.strains import strained
from chatfuzz.strategies.sweeps import sweeps
from chatfuzz.strategies.transitions import matrix

T = TypeVar("T")

DEFAULT_EXAMPLES = 600
ROUND = 300
"""The random cases of one seed of the long run."""
_PER_PLAN = 10
_PLANS = 64

# Booleans alone: Hypothesis mixes constants from imported modules into other kinds of draw, which would make
# the stream depend on what else is loaded.
_PLAN = st.builds(Plan, *[st.booleans()] * 6, st.none())


def gate_cases(
    subject: Subject, examples: int, seed: int, custom: Sequence[CaseStrategy] = ()
) -> Iterator[Case]:
    """The bounded run's. A template that is not the approved one also gets what tells two templates apart."""
    yield from fixed_cases(subject)
    if examples:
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
    return (case.coming_from(origin) for case in cases)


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
    return _from("sweep", sweeps(subject.contract, subject.analysis, literals_of(subject)))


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
    """Without end. Hypothesis draws a plan, and each plan is written out several times."""
    literals = literals_of(subject)
    for batch in count():
        for number, plan in enumerate(draw(_PLAN, _PLANS, f"{seed}/{batch}")):
            random = Random(f"{seed}/{batch}/{number}")
            for _ in range(_PER_PLAN):
                yield make_case(random, subject.contract, plan, literals).coming_from("hypothesis")


def custom_cases(subject: Subject, strategy: CaseStrategy, number: int, seed: int) -> Iterator[Case]:
    for drawn in draw(strategy.factory(subject.contract), number, str(seed)) if number else ():
        case = drawn if isinstance(drawn, Case) else parse_case(drawn, f"the strategy {strategy.name}")
        yield case.coming_from("strategy")


def draw(strategy: st.SearchStrategy[T], number: int, seed: str) -> list[T]:
    drawn: list[T] = []

    # Every setting that a profile could change is given: under CI=true the default one derandomises.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=number,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        backend="hypothesis",
    )
    @hypothesis.given(strategy)
    def collect(value: T) -> None:
        drawn.append(value)

    collect()
    return drawn


def literals_of(subject: Subject) -> list[str]:
    """The model's own markers, and the strings that its template tests text for."""
    contract, analysis = subject.contract, subject.analysis
    markers = [m for turn in turns_of(contract).values() for m in (turn.open.strip(), *closers_of(turn))]
    markers += [*contract.tokens.markers[:12], contract.reasoning.open, contract.reasoning.close]
    markers += [subject.bundle.special_tokens.get(name, "") for name in ("bos_token", "eos_token")]
    # Most words that a template tests for are roles and the keys of a message, which are no text.
    tested = sorted(text for text in analysis.searched | analysis.compared if text not in _VOCABULARY)
    return list(
        dict.fromkeys(text for text in (*contract.switches, *tested[:40], *markers) if 0 < len(text) < 200)
    )


_VOCABULARY = frozenset(
    [
        "system",
        "developer",
        "user",
        "assistant",
        "tool",
        "role",
        "content",
        "text",
        "type",
        "function",
        "name",
        "arguments",
        "tool_calls",
        "tool_call_id",
        "reasoning_content",
        "description",
        "parameters",
        "properties",
        "required",
        "items",
        "enum",
        "default",
        "string",
        "integer",
        "number",
        "boolean",
        "array",
        "object",
        "image",
        "image_url",
        "audio",
        "video",
    ]
)
