"""One worker's rounds on one target.

A round has fresh cases, which depend on its seed alone, then variations of the cases that were kept, then the
next legs of the tour, then cases like a user's own.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, takewhile

import jinja2

from chatfuzz.coverage.code import CodeTracer
from chatfuzz.coverage.keeper import Keeper
from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.data.tour import legs_of
from chatfuzz.engine.run import Run
from chatfuzz.engine.stream import ROUND, fixed_cases, round_cases, swept_cases
from chatfuzz.engine.varied import varied_cases
from chatfuzz.loading.limits import Runaway
from chatfuzz.properties.adapter import adapter_equals_reference
from chatfuzz.properties.base import Property
from chatfuzz.runs.check import Session
from chatfuzz.runs.exploring import Explored, Gains, tour_of
from chatfuzz.runs.like import Like, LikeRun, remind
from chatfuzz.storage.merging import merge_targets
from chatfuzz.strategies.hosts import Hosts
from chatfuzz.strategies.tour import as_questions, in_every_field, texts_of

VARIED = 300
LEGS = 12
"""The variations and the legs of one round."""
_CHEAP = 2
"""A property that the stream gives at least one case in so many gets every question of the tour."""


@dataclass
class Step:
    """What a worker did since it last reported."""

    result: TargetResult | None
    last: bool = False
    """More cases would be of no use."""
    gains: Gains = field(default_factory=Gains)
    seconds: float = 0.0
    """What opening the target took. Turns are timed by the parent."""


class Fuzzer:
    def __init__(
        self, session: Session, found: Sequence[Finding], explored: Explored, like: Like | None
    ) -> None:
        self._session, self._explored, self._like = session, explored, like
        self._subject = subject = session.target.subject
        # A `once` property judges the bundle, which the bounded check has done.
        self._properties = [prop for prop in session.properties if not prop.once]
        self._known = {finding.id for finding in found}
        self._deadline = math.inf
        self._budget = ""
        """The option with which `fuzz` makes the same cases like the user's again."""
        self._run = Run(session.target, session.properties, self._found)
        self._alike = (
            None
            if like is None
            else LikeRun(like, session.target, session.properties, self._found_alike, found)
        )
        # What is known is not reduced again, and its echoes in other properties stay out of the report.
        for finding in found:
            remind(self._run, session.properties, finding)
        self._tracer = CodeTracer(subject.paths)
        self._keeper: Keeper | None = None
        with suppress(
            jinja2.TemplateError, SyntaxError, ValueError, Runaway
        ):  # The run itself reports these.
            self._keeper = Keeper(subject.bundle, self._tracer, explored.holders)

    def first_round(self, seed: int) -> Step:
        """It also has what no seed changes, so that later rounds know which branches are nothing new."""
        subject = self._subject
        step = self.round(
            seed, math.inf, [], chain(fixed_cases(subject), swept_cases(subject), self._explored.resumed)
        )
        step.gains.tour = None if step.last else tour_of(subject)
        return step

    def round(self, seed: int, deadline: float, legs: Sequence[int], more: Iterable[Case] = ()) -> Step:
        session, whole, keeper, gains = self._session, self._run, self._keeper, Gains()
        whole.seed, self._deadline = seed, deadline
        # Costly properties see every nth case of a run. In a run of its own, a seed gives them the same.
        part = self._part(self._properties)
        self._feed(part, chain(round_cases(self._subject, seed, session.strategies), more))
        if keeper is not None and self._going():
            self._feed(part, varied_cases(self._subject, keeper.to_vary(), VARIED, seed))
        questions = self._part([prop for prop in self._properties if prop.every <= _CHEAP])
        for leg in legs:
            self._travel(leg, questions, part, gains)

        result = part.result()
        if questions.cases:
            result = merge_targets(result, questions.result().model_copy(update={"findings": []}))
        result = session.complete(result, gate=False)
        result.findings = [finding.model_copy() for finding in result.findings if finding.count]
        for finding in whole.collector.findings.values():
            finding.count = 0
        if self._going() and (alike := self.alike(ROUND, seed).result):
            result = merge_targets(result, alike)
        result.capabilities = {}
        if keeper is not None:
            gains.holders = keeper.gains()
            gains.names = {step: keeper.name_of(step) for step in gains.holders}
        return Step(result, whole.stopped is not None or bool(self._alike and self._alike.stopped), gains)

    def alike(self, examples: int, seed: int, budget: str = "--time=0s") -> Step:
        """Only cases like the user's. They hold their text, so none is kept."""
        self._budget = budget
        result = self._alike.round(examples, seed, self._going) if self._alike else None
        return Step(result, last=True)

    def _travel(self, leg: int, questions: Run, part: Run, gains: Gains) -> None:
        assert self._explored.tour is not None
        if not self._going():
            return
        subject, hosts = self._subject, Hosts(self._subject.contract)
        texts = texts_of(subject, legs_of(self._explored.tour.vocabulary)[leg])
        asked = [case.coming_from("sweep") for case in as_questions(hosts, texts)]
        before = _turned_down(questions)
        self._feed(questions, asked, thinned=False)
        self._feed(part, (case.coming_from("sweep") for case in in_every_field(hosts, texts)))
        if self._going():
            gains.tried.append(leg)
            gains.legs += [leg] * (_turned_down(questions) == before)

    def _part(self, properties: Sequence[Property]) -> Run:
        part = Run(self._session.target, properties)
        part.collector, part.tracker = self._run.collector, self._keeper
        return part

    def _feed(self, part: Run, cases: Iterable[Case], *, thinned: bool = True) -> None:
        self._tracer.steps.clear()
        part.feed_all(takewhile(lambda _: self._going(), cases), thinned=thinned)

    def _going(self) -> bool:
        return not self._run.stopped and time.monotonic() < self._deadline

    def _found(self, finding: Finding) -> None:
        if self._alike is not None:
            self._alike.tell(finding)
        self._session.save(finding, replace=finding.id not in self._known)

    def _found_alike(self, finding: Finding, fails: bool) -> None:
        assert self._like is not None and finding.seed is not None
        if fails:
            self._session.save(finding, replace=finding.id not in self._known)
        else:
            options = [*self._session.job.command()[2:], self._budget, *self._like.options(finding.seed)]
            finding.reproduce = ["chatfuzz", "fuzz", *options]


def _turned_down(questions: Run) -> int:
    """The questions that a server was not compared on, as when they are too long for its context."""
    adapter = questions.subject.adapter
    if adapter is None or not adapter.remote:
        return 0
    return questions.result().properties[adapter_equals_reference.name].not_applicable
