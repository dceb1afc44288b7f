"""The long run: each target's saved findings and its bounded check, then rounds of cases, one seed a round.

A round depends on its seed alone, so it can be run again. Targets take turns, with every worker on the target
whose turn it is. Workers end with their turn, and only counts and findings outlive them: memory stays flat.
"""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, takewhile

from chatfuzz.coverage.tracker import Tracker
from chatfuzz.data.case import Case
from chatfuzz.data.errors import ChatfuzzError, StorageError
from chatfuzz.data.results import Finding, Report, TargetResult
from chatfuzz.engine.run import Run, run
from chatfuzz.engine.siblings import with_siblings
from chatfuzz.engine.stream import (
    DEFAULT_EXAMPLES,
    ROUND,
    round_cases,
    swept_cases,
)
from chatfuzz.loading.workers import Lost, map_isolated
from chatfuzz.runs.check import Job, Session, opened, result_of
from chatfuzz.storage.findings import finding_path, waiting
from chatfuzz.storage.merging import merge_reports
from chatfuzz.storage.regressions import Regression

TURN_SECONDS = 120.0
_ROUNDS_A_WORKER = 1000


def fresh_seed() -> int:
    """From the system, which neither a test's seeding nor `CI=true` touches."""
    return secrets.randbelow(10**12)


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit comes first."""

    seconds: float = math.inf
    """Of wall time, for all targets together."""
    examples: int | None = None
    """Generated cases for each target. Past the bounded check's they come in whole rounds."""
    seed: int = field(default_factory=fresh_seed)
    stride: int = 1
    """From one round's seed to the next. Shards of one run take every `stride`th seed."""

    @property
    def rounds(self) -> float:
        if self.examples is None:
            return math.inf
        return math.ceil(max(self.examples - DEFAULT_EXAMPLES, 0) / ROUND)


@dataclass
class _Step:
    """What a worker did since it last reported."""

    result: TargetResult | None
    last: bool = False
    """More cases would be of no use."""


@dataclass
class _Account:
    job: Job
    saved_before: dict[str, int]
    result: TargetResult | None = None
    rounds: int = 1
    seconds: float = 0.0
    done: bool = False


class _TargetDone(Exception):
    """Ends a turn, and with it the rounds that other workers are in."""


class Campaign:
    """Call `run`, then `results`. The latter is right after an interrupt too."""

    def __init__(self, jobs: Sequence[Job], budget: Budget, workers: int = 1) -> None:
        self.budget = budget
        self._workers = workers
        self._accounts = [_Account(job, {f.id: when for f, when in _saved(job)}) for job in jobs]
        self._on_step: Callable[[TargetResult], object] = lambda step: None

    def run(self, on_step: Callable[[TargetResult], object] | None = None) -> None:
        """`on_step` gets the cases and findings that a target has gained, about once a second."""
        self._on_step = on_step or self._on_step
        end = time.monotonic() + self.budget.seconds
        accounts = self._accounts
        map_isolated(self._open, accounts, self._workers, lambda n, step: self._take(accounts[n], step))
        while (left := end - time.monotonic()) > 0:
            active = [a for a in accounts if not a.done and a.rounds < self.budget.rounds]
            if not active:
                break
            account = min(active, key=lambda a: a.seconds)
            share = (left + sum(a.seconds for a in active)) / len(active) - account.seconds
            self._turn(account, min(share, left, TURN_SECONDS))

    def results(self) -> list[TargetResult]:
        results = []
        for account in self._accounts:
            job = account.job
            result = account.result or job.failure(f"{job.name}: the run ended before it was checked.")
            # A worker that was stopped in mid-round has saved findings which it never reported.
            reported = {finding.id for finding in result.findings}
            late = [
                finding
                for finding, when in _saved(job)
                if finding.id not in reported and when != account.saved_before.get(finding.id)
            ]
            update = {"findings": [*result.findings, *late], "seed": self.budget.seed}
            results.append(result.model_copy(update=update))
        return results

    def _open(self, account: _Account) -> _Step:
        """This part runs to its end however short the time, so that a recorded seed can be repeated."""
        budget = self.budget
        try:
            with opened(account.job) as session:
                result = _replay_saved(session)
                bounded = partial(
                    run,
                    examples=DEFAULT_EXAMPLES if budget.rounds else budget.examples or 0,
                    seed=budget.seed,
                    properties=session.properties,
                    strategies=session.strategies,
                    on_finding=session.save,
                )
                checked = with_siblings(session.target, bounded)
                # A saved finding that was not replayed may be one of another template.
                result.notes = [n for n in result.notes if not any(f.id in n for f in checked.findings)]
                result = _merged(result, session.complete(checked))
                if not budget.rounds:
                    return _Step(result, last=True)
                # The bounded check may have had no room for all the sweeps, which no seed changes.
                swept = swept_cases(session.target.subject)
                step = _Fuzzer(session, result.findings).round(budget.seed, math.inf, swept)
                return _Step(_merged(result, step.result), step.last)
        except ChatfuzzError as error:
            return _Step(account.job.failure(str(error)), last=True)

    def _turn(self, account: _Account, seconds: float) -> None:
        start, first = time.monotonic(), account.rounds
        numbers = range(first, int(min(first + _ROUNDS_A_WORKER * self._workers, self.budget.rounds)))
        seeds = [self.budget.seed + number * self.budget.stride for number in numbers]
        fuzzer: _Fuzzer | None = None

        def work(seed: int) -> _Step:
            nonlocal fuzzer
            if time.monotonic() > start + seconds:
                return _Step(None)
            try:
                if fuzzer is None:  # Each worker opens its own, so that none shares a connection.
                    session = stack.enter_context(opened(account.job))
                    fuzzer = _Fuzzer(session, account.result.findings if account.result else [])
                return fuzzer.round(seed, start + seconds)
            except ChatfuzzError as error:
                return _Step(account.job.failure(str(error)), last=True)

        def take(index: int, step: _Step | Lost) -> None:
            if isinstance(step, Lost) or step.result is not None:
                account.rounds = max(account.rounds, numbers[index] + 1)
                self._take(account, step, seeds[index])
            if account.done:
                raise _TargetDone

        with ExitStack() as stack, suppress(_TargetDone):
            map_isolated(work, seeds, self._workers, take)
        account.seconds += time.monotonic() - start

    def _take(self, account: _Account, step: _Step | Lost, seed: int | None = None) -> None:
        if isinstance(step, Lost):
            seed = self.budget.seed if seed is None else seed
            lost = result_of(account.job, step)
            for finding in lost.findings:
                # No case is known, so only the seed brings it back.
                finding.seed = seed
                finding.reproduce = ["chatfuzz", "fuzz", *account.job.command()[2:]]
                finding.reproduce += ["--seed", str(seed), "--time", "0s"]
            lost.notes = [f"Its worker was lost at the seed {seed}, and no later seed was tried."]
            step = _Step(lost, last=True)
        # The list of a turn's steps would otherwise hold every round's result.
        result, step.result = step.result, None
        if result is not None:
            account.result = _merged(account.result, result)
            account.done = step.last
            self._on_step(result)


class _Fuzzer:
    """One worker's rounds on one target."""

    def __init__(self, session: Session, found: Sequence[Finding]) -> None:
        self._session = session
        # A `once` property judges the bundle, which the bounded check has done.
        self._properties = [prop for prop in session.properties if not prop.once]
        self._tracker = Tracker.of(session.target.subject.bundle)
        known = {finding.id for finding in found}
        self._run = Run(
            session.target, session.properties, lambda f: session.save(f, replace=f.id not in known)
        )
        # What is known is not reduced again, and its echoes in other properties stay out of the report.
        for finding in found:
            _replay(self._run, session, finding)

    def round(self, seed: int, deadline: float, more: Iterable[Case] = ()) -> _Step:
        session, whole = self._session, self._run
        whole.seed = seed
        # Costly properties see every nth case of a run. In a run of its own, a seed gives them the same.
        part = Run(session.target, self._properties)
        part.collector, part.tracker = whole.collector, self._tracker
        cases = chain(round_cases(session.target.subject, seed, session.strategies), more)
        part.feed_all(
            takewhile(lambda _: not whole.stopped and time.monotonic() < deadline, cases), thinned=True
        )

        result = session.complete(part.result(), gate=False)
        result.capabilities = {}
        result.findings = [finding.model_copy() for finding in result.findings if finding.count]
        for finding in whole.collector.findings.values():
            finding.count = 0
        return _Step(result, last=whole.stopped is not None)


def _replay_saved(session: Session) -> TargetResult:
    job = session.job
    replays = Run(session.target, session.properties, session.save)
    result = job.failure(None)
    for entry in waiting(job.project, job.label):
        if not _replay(replays, session, entry.finding):
            result.notes.append(f"The saved finding {entry.finding.id} does not fail in this run.")
    result.findings = [f.model_copy(update={"count": 1}) for f in replays.collector.findings.values()]
    return result


def _replay(into: Run, session: Session, finding: Finding) -> bool:
    """Whether the finding's case still fails. It keeps its id and its seed."""
    into.seed = finding.seed
    regression = Regression.of(finding, session.job.label, "open", "")
    return any(into.collector.replay(p, regression) for p in session.properties if p.name == finding.property)


def _merged(*parts: TargetResult | None) -> TargetResult:
    (merged,) = merge_reports(Report(targets=[part]) for part in parts if part is not None).targets
    return merged


def _saved(job: Job) -> list[tuple[Finding, int]]:
    """Each waiting finding, with the time of its writing. The worker reports a folder that cannot be read."""
    try:
        findings = [entry.finding for entry in waiting(job.project, job.label)]
        return [(f, finding_path(job.project, job.label, f.id).stat().st_mtime_ns) for f in findings]
    except (StorageError, OSError):
        return []
