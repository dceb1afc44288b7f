"""Check a user's own requests, and report on them without quoting them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from chatfuzz.data.case import Case
from chatfuzz.data.errors import ServingError
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.privacy import Censor
from chatfuzz.engine.run import Run
from chatfuzz.engine.target import Target
from chatfuzz.loading.casefile import read_cases
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Property
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.storage.files import STATE

_LISTED = 5


class Incidents:
    """The requests of a `--case` file. Raises CaseError at once if any of them is malformed."""

    def __init__(self, path: Path, *, keep_text: bool = False) -> None:
        self.path = path
        self.saved = [folder.name for folder in path.resolve().parents[1:3]] == ["findings", STATE]
        """The file is a finding that chatfuzz saved, so its text has been dealt with."""
        self.private = not (keep_text or self.saved)
        # A log may be larger than memory, and a pipe can be read only once.
        self._held = None if path.is_file() else list(read_cases(path))
        self.count = sum(1 for _ in self)

    def __iter__(self) -> Iterator[Case]:
        return read_cases(self.path) if self._held is None else iter(self._held)


def examine(
    target: Target,
    properties: Sequence[Property],
    incidents: Incidents,
    keep: Callable[[Finding, bool], object],
) -> TargetResult:
    """`keep` gets each finding once it is fit to be seen, and whether its case then still fails."""
    censor = Censor(target.subject, properties) if incidents.private else None

    def found(finding: Finding) -> None:
        keep(finding, censor is None or censor.clean(finding))

    run = Run(target, properties, found)
    run.collector.given = True
    refused: dict[str, list[int]] = {}
    for number, case in enumerate(incidents, 1):
        if censor is not None:
            censor.see(case)
        try:
            run.feed(case)
        except ServingError as error:
            # A server may quote the request that broke it.
            raise ServingError(censor.masked(str(error)) if censor else str(error)) from None
        if run.stopped:
            break
        if reason := _refusal(target.subject.render(case)):
            refused.setdefault(reason, []).append(number)

    result = run.result()
    for reason, numbers in refused.items():
        listed = ", ".join(map(str, numbers[:_LISTED])) + (", ..." if len(numbers) > _LISTED else "")
        result.notes.append(
            f"{len(numbers):,} of {incidents.count:,} given cases had no prompt to check: {reason} "
            f"(request {listed})."
        )
    if run.cases < incidents.count:
        result.notes.append(f"{incidents.count - run.cases:,} given cases were not tried: {run.stopped}.")
    return result


def _refusal(rendering: Rendering) -> str | None:
    """In fixed words: a refusal's own may quote the request."""
    if rendering.refusal is not None:
        return f"refused by the contract, for {rendering.refusal.situation.replace('_', ' ')}"
    outcome = rendering.canonical.outcome
    if isinstance(outcome, Failure) and outcome.kind == "refused":
        return "refused by the template" + (f", at line {outcome.line}" if outcome.line else "")
    if isinstance(outcome, Failure) and outcome.kind == "rejected":
        return "refused by transformers"
    return None
