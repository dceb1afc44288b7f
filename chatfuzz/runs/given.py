"""Check a user's own requests, and report on them without quoting them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from chatfuzz.data.case import Case
from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.data.serving import Adapter, Parser
from chatfuzz.engine.run import Run
from chatfuzz.engine.target import Target
from chatfuzz.loading.casefile import read_cases
from chatfuzz.loading.reference import Failure
from chatfuzz.loading.workers import tell
from chatfuzz.properties.base import Property
from chatfuzz.properties.rendering import template_renders
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.runs.privacy import Censor, Result
from chatfuzz.storage.files import STATE

_LISTED = 5
_IGNORED = ("tools", "documents", "media")
_CARRIERS = ("function_call", "tool_call", "refusal", "audio", "images", "parts", "text", "value")
"""Keys under which other APIs and data sets put what a message says."""


class Incidents:
    """The requests of a `--case` file. Raises CaseError at once if any of them is malformed."""

    def __init__(self, path: Path, *, keep_text: bool = False) -> None:
        self.path = path
        self.saved = [folder.name for folder in path.resolve().parents[1:3]] == ["findings", STATE]
        """The file is a finding that chatfuzz saved, so its text has been dealt with."""
        self.censor = None if keep_text or self.saved else Censor()
        self.private = self.censor is not None
        # A log may be larger than memory, and a pipe can be read only once.
        self._held = None if path.is_file() else list(read_cases(path))
        self.count = sum(1 for _ in self)

    def __iter__(self) -> Iterator[Case]:
        for case in read_cases(self.path) if self._held is None else self._held:
            tell(lambda: f"reading {self.path.name}")
            if self.censor is not None:
                self.censor.see(case)
            yield case.coming_from("file")


def reported(
    incidents: Incidents | None, work: Callable[[], Result], failure: Callable[[str], Result]
) -> Result:
    """The one way out of a run: its result, or what stopped it, fit to be shown."""
    if incidents is not None and incidents.censor is not None:
        return incidents.censor.shielded(work, failure)
    try:
        return work()
    except ChatfuzzError as error:
        return failure(str(error))


def examine(
    target: Target,
    properties: Sequence[Property],
    incidents: Incidents,
    keep: Callable[[Finding, bool], object],
    paths: Iterable[Adapter | Parser] = (),
) -> TargetResult:
    """`keep` gets each finding once it is fit to be seen, and whether its case then still fails.

    The requests must put each of `paths` to the test.
    """
    censor, subject, named = incidents.censor, target.subject, {prop.name: prop for prop in properties}
    if censor is not None:
        censor.watch(target, properties)

    def found(finding: Finding) -> None:
        keep(finding, censor is None or censor.clean(finding, subject, named[finding.property]))

    run = Run(target, properties, found)
    refused: dict[tuple[str, bool], list[int]] = {}
    for number, case in enumerate(incidents, 1):
        run.feed(case)
        if run.stopped:
            break
        if reason := why_unchecked(subject.render(case)):
            refused.setdefault(reason, []).append(number)
    nothing_left = sum(map(len, refused.values())) == incidents.count
    for (why, silently), numbers in refused.items():
        listed = ", ".join(map(str, numbers[:_LISTED])) + (", ..." if len(numbers) > _LISTED else "")
        message = (
            f"{len(numbers):,} of {incidents.count:,} given cases had no prompt "
            f"to check: {why} (request {listed})."
        )
        if silently or nothing_left:
            run.unchecked(template_renders, message)
        else:
            run.notes.append(message)
    if run.cases < incidents.count:
        run.notes.append(f"{incidents.count - run.cases:,} given cases were not tried: {run.stopped}.")
    run.vouch(() if nothing_left else paths)
    return run.result()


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
        if unread := next((key for key in _CARRIERS if message.get(key) and key not in read), None):
            return f"the template ignores the {unread} of a message", True
    return None
