"""`--like`: check cases that are made of a user's own requests and tools, and report without quoting them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.run import Run
from chatfuzz.engine.target import Target
from chatfuzz.engine.varied import Alike
from chatfuzz.loading.likefile import Samples, read_samples
from chatfuzz.properties.base import Property
from chatfuzz.properties.rendering import template_renders
from chatfuzz.rendering.subject import Subject
from chatfuzz.runs.given import Incidents, why_unchecked
from chatfuzz.runs.incidents import Reading
from chatfuzz.runs.privacy import Censor
from chatfuzz.storage.regressions import Regression

_ONE_IN = 4
"""Of a budget of so many cases, one more is like the user's."""


class Like(Incidents):
    """The samples of a `--like` file. As incidents, it gives the cases of the last call of `generate`."""

    numbered = False

    def __init__(self, path: Path, *, keep_text: bool = False) -> None:
        self.path, self.saved = path, False
        self.censor = None if keep_text else Censor()
        self.private = not keep_text
        self.samples = read_samples(path)
        self.reading, self.count = Reading(), 0
        self._held: list[Case] = []

    def rows(self, wanted: Callable[[int], bool] = bool, last: int | None = None) -> Iterator[Case]:
        self.reading = Reading(rows=self.count)
        return (self._seen(case.coming_from("file")) for case in self._held)

    def watch(self, target: Target, properties: Iterable[Property]) -> None:
        """Call before the target gets a case."""
        if self.censor is not None:
            self.censor.watch(target, properties)
            for case in (*self.samples.requests, Case([], self.samples.tools)):
                self.censor.see(case)

    def usable(self, subject: Subject) -> tuple[Samples, list[str]]:
        """The samples that the subject gives a prompt for, and what is wrong with the others."""
        requests, reasons = [], Counter[str]()
        for request in self.samples.requests:
            if reason := why_unchecked(subject.render(request)):
                reasons[reason[0]] += 1
            else:
                requests.append(request)
        samples, name = self.samples, self.path.name
        remarks = [
            f"{count:,} of {len(samples.requests):,} requests of {name} were left out: {why}."
            for why, count in reasons.items()
        ]
        tools = samples.tools
        if tools and not subject.contract.tools.supported:
            tools = []
            remarks.append(f"The tools of {name} were left out: the contract has no tools.")
        if samples.total > len(samples.requests):
            remarks.append(f"{len(samples.requests):,} of the {samples.total:,} requests of {name} are used.")
        return Samples(requests, tools), remarks

    def generate(self, subjects: Sequence[Subject], examples: int, seed: int) -> list[str]:
        """Make cases for each of these subjects. Returns the remarks on what could not be used."""
        cases: dict[str, Case] = {}
        remarks = []
        for subject in subjects:
            samples, said = self.usable(subject)
            alike = Alike(subject, samples, _share(examples // len(subjects)), seed)
            cases |= {case.key: case for case in alike.cases()}
            remarks += [*said, *self.unmet(alike)]
        self._held, self.count = list(cases.values()), len(cases)
        return list(dict.fromkeys(remarks))

    def unmet(self, alike: Alike) -> list[str]:
        cause = "their schemas are invalid, refer to other files, or allow next to nothing"
        return [f"Some tools of {self.path.name} are offered but never called: {cause}."] * bool(alike.unmet)

    def nothing_usable(self, remarks: Iterable[str]) -> str:
        return " ".join([f"{self.path} gave no case to check.", *remarks])

    def options(self, seed: int) -> list[str]:
        """Those that show a finding which needs the user's own text."""
        return ["--like", str(self.path), "--seed", str(seed), "--keep-text"]


def _share(examples: int) -> int:
    return examples // _ONE_IN + 1


def remind(run: Run, properties: Iterable[Property], finding: Finding) -> bool:
    """Tell a run of an earlier finding, which keeps its id and its seed. Returns whether it still fails."""
    seed, run.seed = run.seed, finding.seed
    regression = Regression.of(finding, "", "open", "")
    fails = any(run.collector.replay(p, regression) for p in properties if p.name == finding.property)
    run.seed = seed
    return fails


class LikeRun:
    """It has a collector of its own, so all that this one finds is anonymised, and nothing else is.

    `keep` gets each new finding once it is fit to be seen, and whether its case then still fails.
    """

    def __init__(
        self,
        like: Like,
        target: Target,
        properties: Sequence[Property],
        keep: Callable[[Finding, bool], object],
        found: Iterable[Finding],
    ) -> None:
        self._like, self._target, self._keep = like, target, keep
        self._properties = {prop.name: prop for prop in properties}
        self._shown: dict[str, Finding] = {}
        """Each finding as it may be seen. The collector goes on to change its own."""
        self._run = Run(target, properties, self._found)
        like.watch(target, properties)
        self._news = list(found)
        self._usable: tuple[Samples, list[str]] | None = None

    @property
    def stopped(self) -> bool:
        """Further rounds would be of no use."""
        return self._run.stopped is not None

    def tell(self, finding: Finding) -> None:
        """Call with each finding of other cases before it is saved: an adapter may remember these."""
        if self._like.censor is not None:
            self._like.censor.screen(finding, self._target.subject, self._properties[finding.property])
        self._news.append(finding)

    def round(self, examples: int, seed: int, going: Callable[[], bool] = lambda: True) -> TargetResult:
        like, whole, subject = self._like, self._run, self._target.subject
        while self._news:
            finding = self._news.pop(0)
            if finding.id not in self._shown:
                self._shown[finding.id] = finding
                remind(whole, self._properties.values(), finding)
        whole.seed = seed
        part = Run(self._target, [prop for prop in self._properties.values() if not prop.once])
        part.collector, part.seed = whole.collector, seed
        if not whole.stopped:
            samples, remarks = self._usable = self._usable or like.usable(subject)
            alike = Alike(subject, samples, _share(examples), seed)
            part.feed_all(takewhile(lambda _: going() and not whole.stopped, alike.cases()))
            failed = any(finding.count for finding in whole.collector.findings.values())
            if part.rendered or failed or not going():
                part.notes += [*remarks, *like.unmet(alike)]
            else:
                part.unchecked(template_renders, like.nothing_usable(remarks))
        result = part.result()
        result.findings = [
            self._shown[f.id].model_copy(update={"count": f.count}) for f in result.findings if f.count
        ]
        for finding in whole.collector.findings.values():
            finding.count = 0
        return result

    def _found(self, finding: Finding) -> None:
        if finding.id not in self._shown:
            censor, prop = self._like.censor, self._properties[finding.property]
            shown = self._shown[finding.id] = finding.model_copy(deep=True)
            self._keep(shown, censor is None or censor.clean(shown, self._target.subject, prop))
