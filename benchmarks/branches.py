"""Template branch coverage, and whether steering generation by it pays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from benchmarks.measure import Options, Row, timed
from chatfuzz.coverage.tracker import Tracker
from chatfuzz.data.case import Case
from chatfuzz.engine import stream
from chatfuzz.engine.run import Run, run
from chatfuzz.engine.target import open_target
from chatfuzz.loading.reference import Reference
from chatfuzz.mutation.mutants import TemplateMutant, mutants_of
from chatfuzz.mutation.witnesses import Witnesses
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.conversations import cases as conversations
from chatfuzz.strategies.hints import literals_of

LARGER = 10
PLANS, PER_PLAN = 60, 5


class Reach(NamedTuple):
    reported: int
    larger: int
    """By the same stream, ten times as long and on another seed."""
    probed: int
    """Also by the template's own arguments and keys, and by requests that the contract refuses."""
    total: int
    seconds: float
    seconds_without: float
    missed: list[str]


def coverage(options: Options) -> Iterator[Row]:
    paths = options.sampled(60)
    found = {p.stem: r for p, r in zip(paths, options.map(partial(_reach, options), paths), strict=True) if r}
    yield Row("chat templates with a branch", f"{len(found)} of a sample of {len(paths)}")
    for label, count in (
        (f"those that a {LARGER}x run reaches", lambda reach: reach.larger),
        ("those that it or a probe reaches", lambda reach: reach.probed),
    ):
        shares = [reach.reported / count(reach) for reach in found.values()]
        value = f"median {median(shares):.1%}, mean {mean(shares):.1%}, least {min(shares):.1%}"
        yield Row(f"reached, of {label}", value, "median 95% or more", median(shares) >= 0.95)
    yield Row(
        "reached, of all branches", f"median {median(r.reported / r.total for r in found.values()):.1%}"
    )
    costs = [(reach.seconds - reach.seconds_without, reach.seconds) for reach in found.values()]
    cost, part = median(c for c, _ in costs), median(c / whole for c, whole in costs)
    yield Row("the cost of measuring it", f"median {cost * 1000:.0f} ms, {part:.1%} of a run")
    if options.details:
        yield from (Row(name, "; ".join(reach.missed)[:400]) for name, reach in found.items() if reach.missed)


def _reach(options: Options, path: Path) -> Reach | None:
    run(open_target(str(path)), examples=20, coverage=False)  # Compiles, and fills the caches.
    without, _ = timed(lambda: run(open_target(str(path)), seed=options.seed, coverage=False))
    seconds, result = timed(lambda: run(open_target(str(path)), seed=options.seed))
    if result.coverage is None or not result.coverage.reached:
        return None
    subject = open_target(str(path)).subject
    tracker = Tracker(subject.bundle)
    budgets = ((stream.DEFAULT_EXAMPLES, options.seed), (LARGER * stream.DEFAULT_EXAMPLES, options.seed + 1))
    generated = (stream.generated_cases(subject, *budget) for budget in budgets)
    larger = _follow(tracker, subject, chain(stream.fixed_cases(subject), *generated))
    if larger < len(tracker.branches):
        _follow(tracker, subject, (case for case, _ in Witnesses(subject, options.seed, 1500).pool))
    unreached = tracker.result().unreached
    missed = [
        f"{line} {label[:60]}" for line, label in result.coverage.unreached if (line, label) not in unreached
    ]
    return Reach(
        result.coverage.reached, larger, len(tracker.reached), result.coverage.total, seconds, without, missed
    )


def _follow(tracker: Tracker, subject: Subject, cases: Iterable[Case]) -> int:
    for case in cases:
        if len(tracker.reached) == len(tracker.branches):
            break
        rendering = subject.render(case)
        for form in {case.key: case, rendering.canonical.case.key: rendering.canonical.case}.values():
            tracker.follow(form)
    return len(tracker.reached)


class Arm(NamedTuple):
    seconds: float
    branches: int
    beyond_fixed: int
    """Branches that the matrix and the sweeps, which come first in any run, do not reach."""
    exposed: int


def steering(options: Options) -> Iterator[Row]:
    """Always on the tuning set: its outcome decides the design."""
    options = Options(**vars(options) | {"set": "tuning"})
    results = [pair for result in options.map(partial(_arms, options), options.chosen(6)) for pair in result]
    plain, steered = (Arm(*map(sum, zip(*arms, strict=True))) for arms in zip(*results, strict=True))
    yield Row("runs of each kind", f"{len(results)}, each of {PLANS * PER_PLAN} random cases")
    for label, arm in (("plain drawing", plain), ("target()", steered)):
        counts = f"{arm.branches} branches ({arm.beyond_fixed} past the fixed cases), {arm.exposed} mutants"
        yield Row(label, f"{counts}, {arm.seconds:.1f} CPU s")
    for label, ratio in (
        ("branches", steered.branches / plain.branches),
        ("mutants", steered.exposed / plain.exposed),
    ):
        yield Row(
            f"target() / plain, {label} a CPU second", f"{ratio * plain.seconds / steered.seconds:.2f}x"
        )


def _arms(options: Options, path: Path) -> list[tuple[Arm, Arm]]:
    subject = open_target(str(path)).subject
    bundle, tracker = subject.bundle, Tracker(subject.bundle)
    swept = stream.swept_cases(subject)
    _follow(tracker, subject, chain(stream.fixed_cases(subject), swept))
    fixed = set(tracker.reached)
    sample = [m for m in mutants_of(bundle, "tuning", options.seed) if isinstance(m, TemplateMutant)]
    mutated = [Reference(mutant.bundle(bundle)) for mutant in sample[: options.mutants]]

    def arm(steer: bool, seed: int) -> Arm:
        seconds, cases = _generate(path, tracker if steer else None, seed)
        tracker.reached.clear()
        branches = _follow(tracker, subject, cases)
        prompts = [(case, text) for case in cases if isinstance(text := subject.prompt(case), str)]
        exposed = sum(any(reference.render(case) != text for case, text in prompts) for reference in mutated)
        return Arm(seconds, branches, len(tracker.reached.keys() - fixed), exposed)

    seeds = range(options.seed, options.seed + min(options.repeats, 3))
    return [(arm(False, seed), arm(True, seed)) for seed in seeds]


def _generate(path: Path, tracker: Tracker | None, seed: int) -> tuple[float, list[Case]]:
    """Random cases through every property. With a tracker, Hypothesis climbs towards more branches."""
    target = open_target(str(path))
    session, literals, cases = Run(target), literals_of(target.subject), []
    # Reducing the template's own findings belongs to neither arm.
    session.feed_all(stream.fixed_cases(target.subject))
    session.feed_all(stream.generated_cases(target.subject, stream.DEFAULT_EXAMPLES, seed + 1))

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=PLANS,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.tuples(*[conversations(target.subject.contract, literals=literals)] * PER_PLAN))
    def feed(batch: tuple[Case, ...]) -> None:
        cases.extend(batch)
        session.feed_all(batch, thinning=1)
        if tracker is not None:
            tracker.reached.clear()
            for case in batch:
                tracker.follow(case)
            hypothesis.target(len(tracker.reached))

    return timed(feed)[0], cases
