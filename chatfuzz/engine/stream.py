"""The cases of a run. One stream feeds every property."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, islice
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

from chatfuzz.data.case import Case
from chatfuzz.loading.casefile import parse_case
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import contains_any, mark
from chatfuzz.strategies.conversations import Plan, make_case
from chatfuzz.strategies.custom import CaseStrategy
from chatfuzz.strategies.sweeps import sweeps
from chatfuzz.strategies.transitions import matrix

T = TypeVar("T")

DEFAULT_EXAMPLES = 600
_PER_PLAN = 10
_PLANS = 64

# Booleans alone: Hypothesis mixes constants from imported modules into other kinds of draw, which would make
# the stream depend on what else is loaded.
_PLAN = st.builds(Plan, *[st.booleans()] * 6, st.none())


def fixed_cases(subject: Subject) -> Iterator[Case]:
    """The matrix, then the contract's own examples. A case that is its own twin costs one render, not two."""
    contract = subject.contract
    for case in matrix(contract):
        yield case if contains_any(case.key, contract.signs) else mark(case, contract).case
    yield from (case for case, _ in subject.example_cases)


def generated_cases(
    subject: Subject, examples: int, seed: int, custom: Sequence[CaseStrategy] = ()
) -> Iterator[Case]:
    """Sweeps get up to two thirds of `examples`, a project's own strategies a quarter, chance the rest."""
    literals = literals_of(subject)
    swept = list(islice(sweeps(subject.contract, subject.analysis, literals), examples * 2 // 3))
    yield from swept
    own = examples // 4 // len(custom) if custom else 0
    made = len(swept)
    for strategy in custom:
        for case in custom_cases(subject, strategy, own, seed):
            made += 1
            yield case
    yield from islice(random_cases(subject, seed), examples - made)


def random_cases(subject: Subject, seed: int) -> Iterator[Case]:
    """Without end. Hypothesis draws a plan, and each plan is written out several times."""
    literals = literals_of(subject)
    for batch in count():
        for number, plan in enumerate(draw(_PLAN, _PLANS, f"{seed}/{batch}")):
            random = Random(f"{seed}/{batch}/{number}")
            for _ in range(_PER_PLAN):
                yield make_case(random, subject.contract, plan, literals)


def custom_cases(subject: Subject, strategy: CaseStrategy, number: int, seed: int) -> Iterator[Case]:
    for drawn in draw(strategy.factory(subject.contract), number, str(seed)) if number else ():
        yield drawn if isinstance(drawn, Case) else parse_case(drawn, f"the strategy {strategy.name}")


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
