"""One run: a stream of cases through every property of one target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from chatfuzz.coverage.tracker import Tracker
from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding, Problem, Tally, TargetResult
from chatfuzz.engine.capabilities import capabilities_of
from chatfuzz.engine.findings import Collector
from chatfuzz.engine.judge import given_to, judge
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, fixed_cases, generated_cases
from chatfuzz.engine.target import Target
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Property, Unsupported
from chatfuzz.properties.catalogue import built_in
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.serving.prefetch import prefetched
from chatfuzz.storage.regressions import Regression
from chatfuzz.strategies.custom import CaseStrategy

# Long text goes to each branch of a template, but a tokenizer does not care which branch it came through.
_LONG_CASE = 8000
_LONG_CASES_EACH = 16
_FATAL = {
    "not_chat": "this is not a chat template",
    "syntax": "the template does not compile",
    "runaway": "the template runs away",
}


@dataclass
class _Count:
    prop: Property
    checked: int = 0
    violated: int = 0
    reason: str | None = None
    """Why the property first declined a case that it was given."""
    unsupported: bool = False
    asked: int = field(default=0, repr=False)


class Run:
    """Feed it cases, then ask for its result. `on_finding` is called as each one is found and reduced."""

    def __init__(
        self,
        target: Target,
        properties: Sequence[Property] | None = None,
        on_finding: Callable[[Finding], object] | None = None,
    ) -> None:
        self.target = target
        self.subject = target.subject
        self.seed: int | None = None
        """Recorded on the findings that follow."""
        self.cases = 0
        self.stopped: str | None = None
        """Why further cases would be of no use."""
        self.collector = Collector(self.subject, target.regressions, self._found)
        self.tracker: Tracker | None = None
        """Set it to have the template's branch coverage in the result."""
        self.problems: list[Problem] = []
        self.notes = list(target.notes)
        self._on_finding = on_finding
        self._counts = [_Count(prop) for prop in (built_in() if properties is None else properties)]
        self._active = list(self._counts)
        self._long_cases = 0
        self._transitions: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()

    def replay(self, regressions: Iterable[Regression] | None = None) -> None:
        """An open regression must still fail. A fixed one that fails comes back as a finding."""
        counts = {count.prop.name: count for count in self._counts}
        for regression in self.target.regressions if regressions is None else regressions:
            count = counts.get(regression.property)
            failed = count is not None and self.collector.replay(count.prop, regression)
            if not self.stopped:
                self.feed(Case.from_dict(regression.case))
            if failed or (regression.status == "fixed" and count and not count.unsupported):
                continue
            absent = self.stopped or self._absent(regression, count)
            if absent:
                self.notes.append(f"The regression {regression.id} was not replayed: {absent}.")
            elif regression.status == "open":
                command = f"chatfuzz promote --fixed {regression.id} --reason TEXT"
                message = f"It is open, but no longer fails. Mark it fixed: {command}"
                self.problems.append(Problem(kind="regression", name=regression.id, message=message))

    def _absent(self, regression: Regression, count: _Count | None) -> str | None:
        if count is None:
            return f"there is no property {regression.property}"
        if unmet := regression.unmet():
            return f"it needs {unmet}"
        subject = self.subject
        paths = {"adapter": subject.adapter, "parser": subject.parser}
        if regression.path != "reference" and not paths.get(
            regression.path, subject.adapter or subject.engines
        ):
            return f"the run has no {regression.path}"
        return count.reason if count.unsupported and subject.bundle.tokenizer is None else None

    def feed_all(self, cases: Iterable[Case], thinning: int = 0) -> None:
        for case in prefetched(cases, self.subject):
            if self.stopped:
                return
            self.feed(case, thinning)

    def feed(self, case: Case, thinning: int = 0) -> None:
        """A property that asks for one case in `every` gets one in `every / thinning`; with 0, each case."""
        rendering = self.subject.render(case)
        self.cases += 1
        long = bool(thinning) and len(case.key) > _LONG_CASE
        self._long_cases += long
        untokenized = long and self._long_cases % _LONG_CASES_EACH != 1
        givens: dict[str, Rendering | str] = {}
        for count in self._active:
            prop = count.prop
            given = givens.get(prop.given) or givens.setdefault(prop.given, given_to(prop, rendering))
            if isinstance(given, str) or (untokenized and prop.tokenizes):
                continue
            if prop.every > thinning > 0:
                count.asked += 1
                if count.checked > 2 and count.asked % (prop.every // thinning):
                    continue
            try:
                found = judge(prop, given)
            except NotApplicable as declined:
                count.unsupported = isinstance(declined, Unsupported)
                if count.reason is None or count.unsupported:
                    count.reason = str(declined)
                if count.unsupported:
                    self._retire(count)
                continue
            count.checked += 1
            if prop.once:
                self._retire(count)
            if found:
                count.violated += 1
                self.collector.add(prop, rendering, found)
                if self.stopped:
                    return
        self._note(rendering)
        if self.tracker is not None:
            self.tracker.observe(rendering)

    def _retire(self, count: _Count) -> None:
        self._active = [other for other in self._active if other is not count]

    def _note(self, rendering: Rendering) -> None:
        if rendering.refusal is not None:
            return
        outcome = rendering.canonical.outcome
        if isinstance(outcome, Failure):
            if outcome.kind == "refused" and len(self._refusals) < 8:
                self._refusals[outcome.message[:200]] += 1
            return
        case = rendering.case
        self._transitions.update(
            set(map(">".join, pairwise([*(m["role"] for m in case.messages), case.mode])))
        )

    def _found(self, finding: Finding) -> None:
        finding.seed = self.seed
        if finding.field == "template" and finding.damage in _FATAL:
            self.stopped = _FATAL[finding.damage]
        if self._on_finding is not None:
            self._on_finding(finding)

    def result(self) -> TargetResult:
        target = self.target
        capabilities = {} if self.stopped else capabilities_of(self.subject.contract)
        if self._refusals and not self.collector.given:  # A refusal may quote a user's text.
            capabilities["also refused"] = " | ".join(self._refusals)
        findings = sorted(self.collector.findings.values(), key=lambda f: (f.known, f.severity != "error"))
        return TargetResult(
            source=target.source,
            family=target.family.name if target.family else None,
            cases=self.cases,
            seed=self.seed,
            properties={count.prop.name: self._tally(count) for count in self._counts},
            findings=findings,
            problems=self.problems,
            capabilities=capabilities,
            transitions=dict(sorted(self._transitions.items())),
            coverage=self.tracker.result() if self.tracker and not self.stopped else None,
            notes=self.notes,
        )

    def _tally(self, count: _Count) -> Tally:
        reason = self.stopped or count.reason or "no case was accepted and rendered"
        return Tally(
            checked=count.checked,
            violated=count.violated,
            not_applicable=self.cases - count.checked,
            not_run=None if count.checked else reason,
        )


def run(
    target: Target,
    *,
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
    cases: Iterable[Case] | None = None,
    properties: Sequence[Property] | None = None,
    strategies: Sequence[CaseStrategy] = (),
    on_finding: Callable[[Finding], object] | None = None,
    coverage: bool = True,
) -> TargetResult:
    """The bounded run: regressions, the matrix, then `examples` generated cases. With `cases`, only those."""
    session = Run(target, properties, on_finding)
    if cases is not None:
        session.collector.given = True
        session.feed_all(cases)
        return session.result()
    session.seed = seed
    if coverage and examples:  # It costs a second compile, which the matrix alone is too short to hide.
        session.tracker = Tracker.of(target.subject.bundle)
    session.replay()
    session.feed_all(fixed_cases(target.subject), thinning=2)
    if examples and not session.stopped:
        session.feed_all(generated_cases(target.subject, examples, seed, strategies), thinning=1)
    return session.result()
