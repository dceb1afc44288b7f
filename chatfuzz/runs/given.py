"""Check a user's own rows, and report on them without quoting them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.data.results import Finding, Problem, TargetResult, listed_rows
from chatfuzz.data.serving import Adapter, Parser
from chatfuzz.engine.target import Target
from chatfuzz.engine.usable import stopped
from chatfuzz.loading.reference import Failure
from chatfuzz.loading.workers import Lost, map_isolated, tell, watcher
from chatfuzz.properties.base import Property
from chatfuzz.properties.labels import labels_cover_answers
from chatfuzz.properties.loss_mask import NO_MASK, trained_template_has_a_mask
from chatfuzz.properties.rendering import template_renders
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.runs.incidents import Incidents, Reading
from chatfuzz.runs.privacy import Result
from chatfuzz.runs.row_checks import RowChecks
from chatfuzz.runs.row_run import RowRun
from chatfuzz.storage.merging import merge_targets

__all__ = ["Incidents", "examine", "reported", "why_unchecked"]

_ALONE = 2000
"""So many rows are checked before the rest is shared out, so that no worker repeats what they teach."""
_IGNORED = ("tools", "documents", "media")
_CARRIERS = ("function_call", "tool_call", "refusal", "audio", "images", "parts", "text", "value")
"""Keys under which other APIs and data sets put what a message says."""


def reported(
    incidents: Incidents | None, work: Callable[[], Result], failure: Callable[[str], Result]
) -> Result:
    """The one way out of a run: its result, or what stopped it, fit to be shown."""
    if incidents is not None and incidents.censor is not None:
        result = incidents.censor.shielded(work, failure)
    else:
        try:
            result = work()
        except ChatfuzzError as error:
            result = failure(str(error))
    if incidents is not None and not result.error:
        result.problems = [*incidents.reading.problems(), *result.problems]
        result.notes = [*result.notes, *incidents.reading.notes()]
    return result


@dataclass
class _Share:
    """What some of the rows have shown."""

    checks: RowChecks | None
    reading: Reading = field(default_factory=Reading)
    result: TargetResult = field(default_factory=lambda: TargetResult(source=""))
    refused: dict[tuple[str, bool], list[int]] = field(default_factory=lambda: defaultdict(list))
    found: list[tuple[Finding, bool]] = field(default_factory=list)
    """A worker's new findings, each with whether its case still fails."""

    def add(self, other: _Share) -> None:
        self.reading.add(other.reading)
        self.result = merge_targets(self.result, other.result)
        self.found += other.found
        for reason, rows in other.refused.items():
            self.refused[reason] = sorted([*self.refused[reason], *rows])
        if self.checks and other.checks:
            self.checks.add(other.checks)


def examine(
    target: Target,
    properties: Sequence[Property],
    incidents: Incidents,
    keep: Callable[[Finding, bool], object],
    paths: Iterable[Adapter | Parser] = (),
    *,
    judge_rows: bool = False,
) -> TargetResult:
    """`keep` gets each finding once it is fit to be seen, and whether its case then still fails.

    The rows must put each of `paths` to the test. With `judge_rows`, their own faults are findings too.
    """
    censor, subject, named = incidents.censor, target.subject, {prop.name: prop for prop in properties}
    training = subject.contract.training
    max_length = incidents.max_length or (training.max_length if training else None)
    if censor is not None:
        censor.watch(target, properties)
    receivers = [keep]

    def found(finding: Finding) -> None:
        receivers[-1](finding, censor is None or censor.clean(finding, subject, named[finding.property]))

    run = RowRun(target, properties, found)

    def feed(wanted: Callable[[int], bool], last: int | None = None) -> _Share:
        share = _Share(RowChecks(subject, max_length) if judge_rows and not incidents.saved else None)
        for case in incidents.rows(wanted, last):
            tell(incidents.progress)
            if run.stopped:
                continue
            rendering = subject.render(case)
            run.check(rendering)
            if share.checks and not run.stopped:
                share.checks.feed(rendering)
            if not run.stopped and (reason := why_unchecked(rendering)):
                share.refused[reason].append(case.row or run.cases)
        share.reading = incidents.reading
        return share

    def work(worker: int) -> _Share:
        new: list[tuple[Finding, bool]] = []
        receivers.append(lambda finding, fails: new.append((finding, fails)))
        run.count_afresh()
        share = feed(lambda number: number > _ALONE and number % incidents.jobs == worker)
        share.result, share.found = run.result(), new
        if censor is not None:
            censor.shielded(lambda: share.result, lambda _: share.result)
        return share

    # An adapter's connections and threads do not survive a fork.
    whole = feed(bool, _ALONE if incidents.jobs > 1 and not subject.paths else None)
    if sum(map(len, whole.refused.values())) < run.cases:
        run.vouch(paths)
    whole.result = run.result()
    if whole.reading.goes_on:
        for share in _in_workers(work, incidents):
            whole.add(share)
        for finding in whole.result.findings:
            # Of the workers' cases for one finding, the smallest was kept.
            fails = [fails for new, fails in whole.found if (new.id, new.case) == (finding.id, finding.case)]
            if fails:
                keep(finding, fails[0])
    incidents.reading = whole.reading
    _account(whole, incidents, run.stopped or "a worker was stopped")
    for finding in _row_findings(whole.result, whole.checks, incidents) if whole.checks else ():
        keep(finding, False)
    return whole.result


def _in_workers(work: Callable[[int], _Share], incidents: Incidents) -> Iterable[_Share]:
    above = watcher.get()
    before = watcher.set(above or (lambda doing: tell(lambda: "".join(doing[:1]))))
    try:
        shares = map_isolated(work, range(incidents.jobs), incidents.jobs)
    finally:
        watcher.reset(before)
    for share in shares:
        if isinstance(share, Lost):
            raise ChatfuzzError(stopped(str(incidents.path), share, private=incidents.private))
        yield share


def _account(whole: _Share, incidents: Incidents, stop: str) -> None:
    """Say which rows were not checked."""
    result, count = whole.result, whole.reading.rows - len(whole.reading.unreadable)
    nothing_left = sum(map(len, whole.refused.values())) == count
    for (why, silently), rows in whole.refused.items():
        said = f"{len(rows):,} of {count:,} given cases had no prompt to check: {why}"
        said += f" ({listed_rows(rows)})."
        # A trainer has no use for a row that gives no prompt.
        if silently or nothing_left or incidents.training:
            result.problems += [
                Problem(kind="unchecked", name=template_renders.name, message=said, rows=rows)
            ]
        else:
            result.notes.append(said)
    if result.cases < count:
        result.notes.append(f"{count - result.cases:,} given cases were not tried: {stop}.")
    for finding in result.findings if incidents.numbered else ():
        finding.rows = finding.rows or []


def _row_findings(result: TargetResult, checks: RowChecks, incidents: Incidents) -> list[Finding]:
    """Add what is wrong with the rows themselves to a result."""
    found, subject = list(checks.findings()), checks.subject
    result.findings = sorted([*result.findings, *found], key=lambda f: (f.known, f.severity != "error"))
    result.properties |= checks.tallies(result.cases)
    if checks.max_length and subject.bundle.tokenizer is None:
        said = "A maximum length needs a tokenizer. Give one with --tokenizer."
        result.problems.append(Problem(kind="unchecked", name="answers_fit_max_length", message=said))
    tallies = (
        result.properties.get(prop.name) for prop in (labels_cover_answers, trained_template_has_a_mask)
    )
    if incidents.training and not subject.reference.masking and not any(t and t.checked for t in tallies):
        result.notes.append(NO_MASK)
    return found


def why_unchecked(rendering: Rendering) -> tuple[str, bool] | None:
    """Why a request was not checked, in fixed words: a refusal's own may quote it.

    Also whether that is silent: the template gives a prompt all the same, and nobody has declared that.
    """
    outcome, refusal = rendering.canonical.outcome, rendering.refusal
    if refusal is not None:
        if isinstance(outcome, str) and refusal.situation in _IGNORED:
            return f"the template ignores their {refusal.situation}", True
        undeclared = isinstance(outcome, str) and rendering.subject.inferred
        return f"refused by the contract, for {refusal.situation.replace('_', ' ')}", undeclared
    if isinstance(outcome, Failure) and outcome.kind == "refused":
        return "refused by the template" + (f", at line {outcome.line}" if outcome.line else ""), False
    if isinstance(outcome, Failure) and outcome.kind == "rejected":
        return "refused by transformers", False
    read = rendering.subject.analysis.keys
    for message in rendering.case.messages:
        if len(message) == 2 and "content" in message:
            continue
        if unread := next((key for key in _CARRIERS if message.get(key) and key not in read), None):
            return f"the template ignores the {unread} of a message", True
    return None
