"""One run: a stream of cases through every property of one target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import cast

from chatfuzz.coverage.tracker import Tracker
from chatfuzz.data.case import Case, Origin
from chatfuzz.data.results import Finding, Problem, Tally, TargetResult
from chatfuzz.data.serving import Adapter, Parser
from chatfuzz.engine.capabilities import capabilities_of
from chatfuzz.engine.explain import explain
from chatfuzz.engine.findings import Collector
from chatfuzz.engine.judge import given_to, judge
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, gate_cases
from chatfuzz.engine.target import Target
from chatfuzz.loading.reference import Failure
from chatfuzz.loading.workers import tell
from chatfuzz.properties.adapter import adapter_equals_reference
from chatfuzz.properties.base import Property, Unsupported, Violation
from chatfuzz.properties.catalogue import built_in
from chatfuzz.properties.engines import engines_agree
from chatfuzz.properties.parsers import parser_round_trip
from chatfuzz.properties.rendering import stops_the_run, template_renders
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.serving.parity import Parity
from chatfuzz.serving.prefetch import prefetched
from chatfuzz.serving.round_trip import RoundTrip
from chatfuzz.storage.regressions import Regression
from chatfuzz.strategies.custom import CaseStrategy

# Long text goes to each branch of a template, but a tokenizer does not care which branch it came through.
_LONG_CASE = 8000
_LONG_CASES_EACH = 16
_THINNING: dict[Origin | None, int] = {"matrix": 2, "sweep": 1, "hypothesis": 1}
"""Of so many cases in `every`, a costly property gets one. It gets every case of any other origin."""


@dataclass(eq=False)
class Count:
    prop: Property
    checked: int = 0
    violated: int = 0
    reason: str | None = None
    """Why the property first declined a case that it was given."""
    unsupported: bool = False
    asked: int = field(default=0, repr=False)

    def add(self, owners: list[Finding], cases: int = 1) -> None:
        """Count cases whose violations, if they have any, belong to these findings."""
        if not owners or any(finding.property == self.prop.name for finding in owners):
            self.checked += cases
            self.violated += cases * bool(owners)
        else:
            self.reason = self.reason or f"its damage counts under {owners[0].id}"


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
        self._counts = [Count(prop) for prop in (built_in() if properties is None else properties)]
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
                guess = count is not None and count.prop.compares
                self.feed(Case.from_dict(regression.case).coming_from("probe" if guess else "regression"))
            if failed or (regression.status == "fixed" and count and not count.unsupported):
                continue
            absent = self.stopped or self._absent(regression, count)
            if absent:
                self.notes.append(f"The regression {regression.id} was not replayed: {absent}.")
            elif regression.status == "open":
                command = f"chatfuzz promote --fixed {regression.id} --reason TEXT"
                message = f"It is open, but no longer fails. Mark it fixed: {command}"
                self.problems.append(Problem(kind="regression", name=regression.id, message=message))

    def _absent(self, regression: Regression, count: Count | None) -> str | None:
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
        lacking = subject.bundle.tokenizer is None or regression.path == "adapter"
        return count.reason if count.unsupported and lacking else None

    def feed_all(self, cases: Iterable[Case], *, thinned: bool = False) -> None:
        for case in () if self.stopped else prefetched(cases, self.subject):
            self.feed(case, thinned=thinned)
            if self.stopped:
                return

    def feed(self, case: Case, *, thinned: bool = False) -> None:
        """With `thinned`, a costly property gets only its share of the cases that chatfuzz makes itself."""
        rendering = self.subject.render(case if case.origin else case.coming_from("file"))
        self.cases += 1
        tell(lambda: f"{self.target.source[-40:]}, case {self.cases:,}")
        self._weigh(rendering, self._active, _THINNING.get(case.origin, 0) if thinned else 0)
        if case.origin != "probe" and not self.stopped:
            self._note(rendering)
            if self.tracker is not None:
                self.tracker.observe(rendering)

    def _weigh(
        self, rendering: Rendering, counts: list[Count], thinning: int = 0
    ) -> list[tuple[Count, list[Finding]]]:
        """Ask some properties. Returns those that applied, each with the findings that the case shows."""
        verdicts = []
        # All are judged before any is reduced: a reduction would come between an adapter's related requests.
        for count, found in list(self._judged(rendering, counts, thinning)):
            if self.stopped:
                break
            owners = self.collector.add(count.prop, rendering, found) if found else []
            count.add(owners)
            verdicts.append((count, owners))
        return verdicts

    def _judged(
        self, rendering: Rendering, counts: list[Count], thinning: int
    ) -> Iterator[tuple[Count, list[Violation]]]:
        long = bool(thinning) and len(rendering.case.key) > _LONG_CASE
        self._long_cases += long
        untokenized = long and self._long_cases % _LONG_CASES_EACH != 1
        guess = rendering.case.origin == "probe"
        givens: dict[str, Rendering | str] = {}
        for count in counts:
            prop = count.prop
            if (guess and not prop.compares) or (untokenized and prop.tokenizes):
                continue
            given = givens.get(prop.given) or givens.setdefault(prop.given, given_to(prop, rendering))
            if isinstance(given, str):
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
            if prop.once:
                self._retire(count)
            yield count, found
            if any(stops_the_run(violation, self.subject) for violation in found):
                return

    def unchecked(self, prop: Property, why: str) -> None:
        """Something that was asked for was not checked, so the run is no pass."""
        self.problems.append(Problem(kind="unchecked", name=prop.name, message=why))

    def vouch(self, paths: Iterable[Adapter | Parser]) -> None:
        """Call after the last case. Each of these must have been put to the test."""
        asked = {count.prop.name for count in self._counts}
        for path in () if self.stopped else paths:
            if path is self.subject.parser:
                prop, usage = parser_round_trip, RoundTrip.of(path, self.subject).usage
            else:
                adapter = cast(Adapter, path)
                prop = engines_agree if adapter.engine else adapter_equals_reference
                usage = Parity.of(adapter, self.subject).usage
            if prop.name in asked and (why := usage.shortfall()):
                self.unchecked(prop, why)

    def _retire(self, count: Count) -> None:
        self._active = [other for other in self._active if other is not count]

    def _note(self, rendering: Rendering) -> None:
        if rendering.refusal is not None:
            return
        outcome = rendering.canonical.outcome
        if isinstance(outcome, Failure):
            # A refusal may quote a user's text.
            if outcome.kind == "refused" and len(self._refusals) < 8 and rendering.case.origin != "file":
                self._refusals[outcome.message[:200]] += 1
            return
        self._note_roles(rendering.case)

    def _note_roles(self, case: Case, times: int = 1) -> None:
        for pair in set(pairwise([*(m["role"] for m in case.messages), case.mode])):
            self._transitions[">".join(pair)] += times

    def _found(self, finding: Finding) -> None:
        finding.seed = self.seed
        if self.target.explained:
            prop = next(count.prop for count in self._counts if count.prop.name == finding.property)
            explain(finding, prop, self.subject)
        if why := stops_the_run(finding, self.subject):
            self.stopped = why
            if finding.known or finding.severity != "error":
                message = f"Nothing was checked: {why}."
                self.problems.append(Problem(kind="unchecked", name=finding.property, message=message))
        if self._on_finding is not None:
            self._on_finding(finding)

    @property
    def rendered(self) -> bool:
        """Whether any case was accepted and gave a prompt."""
        return bool(self._transitions)

    def result(self) -> TargetResult:
        target = self.target
        capabilities = {} if self.stopped else capabilities_of(self.subject.contract)
        if self._refusals:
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

    def _tally(self, count: Count) -> Tally:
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
        session.feed_all(cases)
    else:
        session.seed = seed
        if coverage and examples:  # It costs a second compile, which the matrix alone is too short to hide.
            session.tracker = Tracker.of(target.subject.bundle)
        session.replay()
        session.feed_all(gate_cases(target.subject, examples, seed, strategies), thinned=True)
        if not (session.rendered or session.stopped):
            session.unchecked(template_renders, "No case was accepted and gave a prompt.")
    session.vouch(target.subject.paths)
    return session.result()
