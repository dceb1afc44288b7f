"""Run each family once, in a process of its own, however many items ask for it."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Literal

import pytest
from rich.console import Console

from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.loading.workers import map_isolated
from chatfuzz.plugin.options import NIGHTLY_EXAMPLES, PROGRESS, is_nightly
from chatfuzz.reports.live import live
from chatfuzz.reports.progress import progress
from chatfuzz.runs.check import Job, check, result_of
from chatfuzz.runs.fuzz import Budget, Campaign, fresh_seed
from chatfuzz.runs.replay import replay

Kind = Literal["stream", "replay"]


def has_no_case(finding: Finding) -> bool:
    """It stands for a worker that had to be stopped, and so cannot be saved or replayed."""
    return bool(finding.reproduce) and "--case" not in finding.reproduce


class Runner:
    def __init__(self, config: pytest.Config, on_result: Callable[[Job, Kind, TargetResult], object]) -> None:
        self._config = config
        self._on_result = on_result
        self._results: dict[tuple[object, ...], TargetResult] = {}

    def result(self, job: Job, kind: Kind, error: str | None = None) -> TargetResult:
        """`error` is what already keeps the job from running."""
        key = (job.project, job.name, kind)
        if key not in self._results:
            try:
                # The project's `filterwarnings = error` is for its tests, not for what a library says to us.
                with warnings.catch_warnings(action="ignore"):
                    self._run(job, kind, error, partial(self._results.__setitem__, key))
            finally:
                if key in self._results:
                    self._on_result(job, kind, self._results[key])
        return self._results[key]

    def _run(self, job: Job, kind: Kind, error: str | None, keep: Callable[[TargetResult], None]) -> None:
        option = self._config.option
        if error is not None:
            keep(job.failure(error))
        elif kind == "stream" and is_nightly(self._config):
            campaign = Campaign([job], self._budget())
            try:
                self._fuzz(campaign)
            finally:  # Ctrl-C ends the session, whose summary still shows what was found.
                keep(*campaign.results())
        else:
            bounded = partial(check, examples=option.chatfuzz_examples, seed=option.chatfuzz_seed or 0)
            with progress(self._console(), None):
                keep(result_of(job, *map_isolated(replay if kind == "replay" else bounded, [job])))

    def _budget(self) -> Budget:
        option = self._config.option
        seconds, examples, seed = option.chatfuzz_time, option.chatfuzz_examples, option.chatfuzz_seed
        if seconds is None:
            seconds, examples = math.inf, NIGHTLY_EXAMPLES if examples is None else examples
        return Budget(seconds, examples, fresh_seed() if seed is None else seed)

    def _console(self) -> Console:
        """A bar would fight with pytest's own line."""
        return Console(file=self._config.stash.get(PROGRESS, None) or sys.stderr, force_terminal=False)

    def _fuzz(self, campaign: Campaign) -> None:
        console = self._console()
        console.line()
        with live(console, campaign.budget.seconds) as update:
            campaign.run(update)
