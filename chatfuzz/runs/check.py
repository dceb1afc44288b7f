"""Check one target. The command line and the pytest plugin both come through here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from chatfuzz.baseline.approve import changes
from chatfuzz.baseline.wording import hold_to_wording
from chatfuzz.contracts.family import Family
from chatfuzz.data.build import conversation
from chatfuzz.data.errors import CaseError, StorageError
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.ids import Signature, finding_id
from chatfuzz.engine.run import run
from chatfuzz.engine.siblings import with_siblings
from chatfuzz.engine.stream import DEFAULT_EXAMPLES
from chatfuzz.engine.target import Overrides, Target, open_target
from chatfuzz.engine.usable import stopped
from chatfuzz.loading.workers import Lost
from chatfuzz.properties.rendering import template_renders
from chatfuzz.runs.extensions import load_extensions
from chatfuzz.runs.given import Incidents, examine, reported
from chatfuzz.runs.like import Like, LikeRun
from chatfuzz.serving.specs import public_spec
from chatfuzz.storage.findings import finding_path, label_of, save_finding
from chatfuzz.storage.merging import merge_targets
from chatfuzz.storage.project import Project
from chatfuzz.storage.regressions import read_regressions, regression_path


@dataclass(frozen=True)
class Job:
    """What to check. With no source, the family's own model, with its lock, snapshots and regressions."""

    project: Project
    source: str | None = None
    family: Family | None = None
    overrides: Overrides = field(default_factory=Overrides)

    @property
    def name(self) -> str:
        return self.family.name if self.source is None and self.family else self.source or ""

    @property
    def label(self) -> str:
        """What its findings are saved under."""
        return self.name if self.source is None else label_of(self.source)

    def failure(self, error: str | None) -> TargetResult:
        return TargetResult(source=self.name, family=self.name if self.source is None else None, error=error)

    def command(self, *options: str) -> list[str]:
        """The `chatfuzz check` that opens the same target from the current folder."""
        words = ["chatfuzz", "check"]
        if self.source is not None:
            words.append(f"./{self.source}" if self.source.startswith("-") else self.source)
        if family := self.family:
            here = Project.find().families_dir / family.name
            words += ["--family", family.name if here == family.folder else near(family.folder)]
        return [*words, *self.loading_options(), *options]

    def loading_options(self) -> list[str]:
        """Those that decide what is under test."""
        words = []
        for name, value in vars(replace(self.overrides, like=None, keep_text=False)).items():
            option = f"--{name.replace('_', '-')}"
            if value is True:
                words.append(option)
            elif value:
                words += [option, public_spec(value) if name in ("adapter", "parser") else value]
        return words

    def like(self) -> Like | None:
        """The file to generate cases like, read. Raises CaseError if it is malformed."""
        return None if self._like is None else Like(self._like, keep_text=self.overrides.keep_text)

    @property
    def _like(self) -> Path | None:
        if self.overrides.like is not None:
            return Path(self.overrides.like)
        source = self.family and self.family.contract.source
        return (
            self.family.folder / Path(source.like).expanduser()
            if self.family and source and source.like
            else None
        )

    @property
    def private(self) -> bool:
        """Its cases hold text that nothing may show."""
        return self._like is not None and not self.overrides.keep_text


def near(path: Path) -> str:
    """A path as short as it can be written from the current folder without going up."""
    with suppress(ValueError):
        return str(path.relative_to(Path.cwd()))
    return str(path)


class Session:
    """An open target, and what every kind of run does around its cases."""

    def __init__(self, job: Job, target: Target) -> None:
        self.job = job
        self.target = target
        self.properties, self.strategies = load_extensions(job.project)
        self.notes: list[str] = []
        self._saved: dict[str, list[str] | None] = {}
        """The extent with which each finding was saved."""
        self._command = job.command()

    def save(self, finding: Finding, *, replace: bool = True) -> None:
        """Give a finding its command and, unless it is known, save it for `promote`. Suits `on_finding`.

        The case has just failed, so by default it replaces a saved one, which may no longer do so.
        """
        project, label = self.job.project, self.job.label
        try:
            path = (regression_path if finding.known else finding_path)(project, label, finding.id)
            finding.reproduce = [*self._command, "--case", near(path)]
            if not finding.known and (replace or not path.exists()):
                save_finding(
                    project, label, finding.model_copy(update={"count": 1, "rows": None}), replace=True
                )
                self._saved[finding.id] = finding.covers
        except StorageError as error:
            # A folder that cannot be written is no reason to keep the findings from their reader.
            finding.reproduce = []
            self.notes = self.notes or [f"Findings were not saved. {error}"]

    def complete(self, result: TargetResult, *, gate: bool = True) -> TargetResult:
        """Add, for a family's own model, what differs from its lock and snapshots."""
        family, subject = self.job.family, self.target.subject
        for finding in result.findings:
            if self._saved.get(finding.id, finding.covers) != finding.covers:
                self.save(finding)
        result.notes = [*result.notes, *self.notes]
        if self.job.source is not None:
            # Reports, merging and `promote --from` take `family` to mean whose model this is.
            result.family = None
            result.notes += [f"It was held to the contract of {family.name}."] if family else []
        elif family and gate:
            pending = changes(family, subject)
            result.problems = [*pending.problems, *result.problems]
            result.notes += pending.notes
        return result


@contextmanager
def opened(job: Job) -> Iterator[Session]:
    """Raises ChatfuzzError if the target cannot be opened."""
    target = open_target(job.source, job.family, job.overrides)
    with closing(target.subject):
        if job.source is None:
            target.regressions = read_regressions(job.project, job.name)
        if job.family is not None:
            trust = job.overrides.trust_remote_code
            hold_to_wording(target.subject, job.family, own_model=job.source is None, trust_remote_code=trust)
        yield Session(job, target)


def check(
    job: Job,
    *,
    examples: int | None = None,
    seed: int = 0,
    incidents: Incidents | None = None,
    on_finding: Callable[[Finding], object] | None = None,
) -> TargetResult:
    """The bounded run, or with `incidents` only those cases. What stops it becomes the result's `error`."""
    found: list[Finding] = []
    examples = DEFAULT_EXAMPLES if examples is None else examples
    try:
        like = job.like() if incidents is None else None
    except CaseError as error:
        return job.failure(str(error))

    def work() -> TargetResult:
        with opened(job) as session:

            def keep(finding: Finding, fails: bool = True) -> None:
                if any(finding.id == earlier.id for earlier in found):
                    return  # Another template of the source has shown it.
                if incidents is not None and not fails:
                    # A case that does not fail would be of no use as a fixture.
                    finding.reproduce = job.command(*incidents.showing(finding))
                elif like is not None and not fails:
                    finding.reproduce = job.command("--examples", str(examples), *like.options(seed))
                else:
                    session.save(finding, replace=not (incidents and incidents.saved))
                found.append(finding)
                if on_finding is not None:
                    on_finding(finding)

            def one(target: Target) -> TargetResult:
                if incidents is not None:
                    # A family's own adapter or parser may have nothing to do with these requests.
                    subject, named = target.subject, job.overrides
                    paths = (named.adapter and subject.adapter, named.parser and subject.parser)
                    used = [path for path in paths if path]
                    return examine(target, session.properties, incidents, keep, used, judge_rows=True)
                return run(
                    target,
                    examples=examples,
                    seed=seed,
                    properties=session.properties,
                    strategies=session.strategies,
                    on_finding=keep,
                )

            result = with_siblings(session.target, one)
            if like is not None and incidents is None:
                alike = LikeRun(like, session.target, session.properties, keep, result.findings)
                result = merge_targets(result, alike.round(examples, seed))
            return session.complete(result, gate=incidents is None)

    return reported(
        incidents or like, work, lambda error: job.failure(error).model_copy(update={"findings": found})
    )


def result_of(job: Job, outcome: TargetResult | Lost, *, private: bool = False) -> TargetResult:
    """What `map_isolated` gave for a job, as its result. `private`: it checked a user's own requests."""
    if not isinstance(outcome, Lost):
        return outcome
    if outcome.kind in ("stuck", "memory"):
        return job.failure(None).model_copy(update={"findings": [_runaway(job, outcome)]})
    return job.failure(stopped(job.name, outcome, private=private or job.private))


def _runaway(job: Job, lost: Lost) -> Finding:
    """The process is gone, and with it the case, so the finding has the plainest one."""
    signature = Signature(template_renders.name, "template", "runaway", "reference")
    return Finding(
        id=finding_id(signature, ()),
        property=signature.property,
        severity="error",
        message=f"The template runs away and was stopped: it {lost.message}. The case is not known.",
        why=template_renders.why,
        case=conversation("user").to_dict(),
        field=signature.field,
        damage=signature.damage,
        reproduce=job.command(),
    )
