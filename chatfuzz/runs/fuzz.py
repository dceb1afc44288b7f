"""The long run: each target's saved findings and its bounded check, then rounds of cases, one seed a round.

Targets take turns, with every worker on the target whose turn it is. Workers end with their turn. Only
counts, findings and one case for each branch outlive them, so memory stays flat.
"""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from chatfuzz.data.errors import CaseError, StorageError
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.run import Run, run
from chatfuzz.engine.siblings import with_siblings
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, ROUND
from chatfuzz.loading.workers import Lost, map_isolated
from chatfuzz.runs.check import Job, Session, opened, result_of
from chatfuzz.runs.exploring import Explored, Gains
from chatfuzz.runs.given import reported
from chatfuzz.runs.like import Like, remind
from chatfuzz.runs.rounds import LEGS, VARIED, Fuzzer, Step
from chatfuzz.serving.patience import waiting_out_outages
from chatfuzz.serving.started.processes import sharing
from chatfuzz.storage.findings import finding_path, waiting
from chatfuzz.storage.merging import merge_targets

TURN_SECONDS = 120.0
_ROUNDS_A_WORKER = 1000
_SECONDS_BETWEEN_SAVES = 15.0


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
    shard: int = 0
    """Which of them this is, from 0. It takes every `stride`th leg of the tour."""

    @property
    def rounds(self) -> float:
        if self.examples is None:
            return math.inf
        return math.ceil(max(self.examples - DEFAULT_EXAMPLES, 0) / (ROUND + VARIED))


@dataclass
class _Account:
    job: Job
    saved_before: dict[str, int]
    explored: Explored
    like: Like | None = None
    result: TargetResult | None = None
    rounds: int = 1
    seconds: float = 0.0
    """Of its turns, up to the last step."""
    opening: float = 0.0
    """The seconds before its first turn."""
    saved_at: float = -math.inf
    done: bool = False

    @property
    def age(self) -> float:
        return self.opening + self.seconds


class _TargetDone(Exception):
    """Ends a turn, and with it the rounds that other workers are in."""


class Campaign:
    """Call `run`, then `results`. The latter is right after an interrupt too."""

    def __init__(self, jobs: Sequence[Job], budget: Budget, workers: int = 1) -> None:
        self.budget = budget
        self._workers = workers
        self._accounts = [
            _Account(job, {f.id: when for f, when in _saved(job)}, Explored(job, budget.shard, budget.stride))
            for job in jobs
        ]
        self._on_step: Callable[[TargetResult], object] = lambda step: None

    def run(self, on_step: Callable[[TargetResult], object] | None = None) -> None:
        """`on_step` gets the cases and findings that a target has gained, about once a second."""
        self._on_step = on_step or self._on_step
        try:
            with sharing():
                self._run(time.monotonic() + self.budget.seconds)
        finally:
            for account in self._accounts:
                account.explored.save()

    def _run(self, end: float) -> None:
        for account in self._accounts:
            try:
                account.like = account.job.like()  # Here, so that no turn reads a long log again.
            except CaseError as error:
                self._take(account, Step(account.job.failure(str(error)), last=True))
        accounts = [account for account in self._accounts if not account.done]
        with waiting_out_outages(end, begun=False):
            map_isolated(self._open, accounts, self._workers, lambda n, step: self._take(accounts[n], step))
        while (left := end - time.monotonic()) > 0:
            active = [a for a in accounts if not a.done and a.rounds < self.budget.rounds]
            if not active:
                break
            account = min(active, key=lambda a: a.seconds)
            share = (left + sum(a.seconds for a in active)) / len(active) - account.seconds
            with waiting_out_outages(end, begun=True):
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
                if finding.id not in reported
                and when != account.saved_before.get(finding.id)
                # Another run may be trying the same source through another path.
                and finding.reproduce[:-2] == job.command()
            ]
            update = {
                "findings": [*result.findings, *late],
                "seed": self.budget.seed,
                "exploration": account.explored.result(account.age),
                "notes": [*result.notes, *account.explored.notes],
            }
            results.append(result.model_copy(update=update))
        return results

    def _open(self, account: _Account) -> Step:
        """This part runs to its end however short the time, so that a recorded seed can be repeated."""
        budget, start = self.budget, time.monotonic()

        def work() -> Step:
            with opened(account.job) as session:
                result = _replay_saved(session)
                examples = DEFAULT_EXAMPLES if budget.rounds else budget.examples or 0
                bounded = partial(
                    run,
                    examples=examples,
                    seed=budget.seed,
                    properties=session.properties,
                    strategies=session.strategies,
                    on_finding=session.save,
                )
                checked = with_siblings(session.target, bounded)
                # A saved finding that was not replayed may be one of another template.
                result.notes = [n for n in result.notes if not any(f.id in n for f in checked.findings)]
                result = merge_targets(result, session.complete(checked))
                fuzzer = Fuzzer(session, result.findings, account.explored, account.like)
                if budget.rounds:
                    step = fuzzer.first_round(budget.seed)
                else:
                    step = fuzzer.alike(examples, budget.seed, f"--examples={examples}")
                step.result = merge_targets(result, step.result) if step.result else result
                return step

        step = _shielded(account, work)
        step.seconds = time.monotonic() - start
        return step

    def _turn(self, account: _Account, seconds: float) -> None:
        start, first, before = time.monotonic(), account.rounds, account.seconds
        numbers = range(first, int(min(first + _ROUNDS_A_WORKER * self._workers, self.budget.rounds)))
        seeds = [self.budget.seed + number * self.budget.stride for number in numbers]
        ahead = account.explored.legs_ahead()
        fuzzer: Fuzzer | None = None

        def fuzz(index: int) -> Step:
            nonlocal fuzzer
            if fuzzer is None:  # Each worker opens its own, so that none shares a connection.
                session = stack.enter_context(opened(account.job))
                found = account.result.findings if account.result else []
                fuzzer = Fuzzer(session, found, account.explored, account.like)
            return fuzzer.round(seeds[index], start + seconds, ahead[index * LEGS : (index + 1) * LEGS])

        def work(index: int) -> Step:
            return (
                Step(None) if time.monotonic() > start + seconds else _shielded(account, lambda: fuzz(index))
            )

        def take(index: int, step: Step | Lost) -> None:
            if isinstance(step, Lost) or step.result is not None:
                account.rounds = max(account.rounds, numbers[index] + 1)
                account.seconds = before + time.monotonic() - start
                self._take(account, step, seeds[index])
            if account.done:
                raise _TargetDone

        with ExitStack() as stack, suppress(_TargetDone):
            map_isolated(work, range(len(seeds)), self._workers, take)
        account.seconds = before + time.monotonic() - start

    def _take(self, account: _Account, step: Step | Lost, seed: int | None = None) -> None:
        if isinstance(step, Lost):
            seed = self.budget.seed if seed is None else seed
            lost = result_of(account.job, step)
            for finding in lost.findings:
                # No case is known, so only the seed brings it back.
                finding.seed = seed
                finding.reproduce = ["chatfuzz", "fuzz", *account.job.command()[2:]]
                finding.reproduce += ["--seed", str(seed), "--time", "0s"]
            lost.notes = [f"Its worker was lost at the seed {seed}, and no later seed was tried."]
            step = Step(lost, last=True)
        # The list of a turn's steps would otherwise hold every round's result.
        result, gains, step.result, step.gains = step.result, step.gains, None, Gains()
        if result is None:
            return
        account.opening += step.seconds
        explored = account.explored
        seen = {*account.saved_before, *(f.id for f in (account.result.findings if account.result else ()))}
        for finding in result.findings:
            if not finding.known and finding.id not in seen:
                explored.found(finding.id, account.age)
        explored.take(gains, account.age)
        if account.age > account.saved_at + _SECONDS_BETWEEN_SAVES:
            account.saved_at = account.age
            explored.save()
        account.result = merge_targets(account.result, result) if account.result else result
        account.done = step.last
        self._on_step(result.model_copy(update={"exploration": explored.result(account.age)}))


def _shielded(account: _Account, work: Callable[[], Step]) -> Step:
    """What stops the work ends the target, and no message quotes a user's requests."""
    step = Step(None, last=True)

    def result() -> TargetResult:
        nonlocal step
        step = work()
        return step.result or account.job.failure(None)

    shown = reported(account.like, result, account.job.failure)
    step.result = shown
    return step


def _replay_saved(session: Session) -> TargetResult:
    job = session.job
    replays = Run(session.target, session.properties, session.save)
    result = job.failure(None)
    for entry in waiting(job.project, job.label):
        if not remind(replays, session.properties, entry.finding):
            result.notes.append(f"The saved finding {entry.finding.id} does not fail in this run.")
    result.findings = [f.model_copy(update={"count": 1}) for f in replays.collector.findings.values()]
    return result


def _saved(job: Job) -> list[tuple[Finding, int]]:
    """Each waiting finding, with the time of its writing. The worker reports a folder that cannot be read."""
    try:
        findings = [entry.finding for entry in waiting(job.project, job.label)]
        return [(f, finding_path(job.project, job.label, f.id).stat().st_mtime_ns) for f in findings]
    except (StorageError, OSError):
        return []
