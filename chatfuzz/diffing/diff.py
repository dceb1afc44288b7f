"""Compare two sides: their prompts, and what a check finds in each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from chatfuzz.compare.comparison import Comparison
from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding, Problem, TargetResult
from chatfuzz.diffing.differences import MOST_REDUCTIONS, Differences
from chatfuzz.diffing.groups import Change, urgency
from chatfuzz.diffing.sides import TargetSide
from chatfuzz.engine import stream
from chatfuzz.engine.ids import Signature, alike
from chatfuzz.engine.run import run
from chatfuzz.engine.stream import contrast_cases
from chatfuzz.engine.target import Target
from chatfuzz.loading.reference import Reference
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.rendering.subject import Subject
from chatfuzz.runs.given import Incidents, examine

DEFAULT_EXAMPLES = 3000


class DiffResult(TargetResult):
    findings: list[Change] = []  # type: ignore[assignment]  # noqa: RUF012
    """The differences, the most urgent first."""
    appeared: list[Finding] = []  # noqa: RUF012 - pydantic copies defaults
    """What a check finds in the new side alone."""
    gone: list[Finding] = []  # noqa: RUF012

    def has_faults(self, strict: bool = False) -> bool:
        return bool(self.findings) or any(strict or f.severity == "error" for f in self.appeared)


def diff(
    old: TargetSide,
    new: TargetSide,
    *,
    examples: int | None = None,
    seed: int = 0,
    incidents: Incidents | None = None,
    properties: Sequence[Property] | None = None,
) -> DiffResult:
    """With `incidents`, only those cases."""
    if incidents is not None and incidents.censor is not None:
        for side in (old, new):
            incidents.censor.watch(side.target, properties or ())
    differences = Differences(Comparison(old, new), private=bool(incidents and incidents.private))
    budget = DEFAULT_EXAMPLES if examples is None else examples
    _feed(
        differences,
        contrast_cases(old.subject, new.subject, budget, seed) if incidents is None else incidents,
    )

    result = DiffResult(source="", seed=seed if incidents is None else None)
    result.notes = list(dict.fromkeys([*old.target.notes, *new.target.notes]))
    # With the same prompts and the same files around them, only luck could make the findings differ.
    if differences.found or _surroundings(old) != _surroundings(new):
        if old.bundle.templates["default"] and not differences.stopped:
            named = {prop.name: prop for prop in (built_in() if properties is None else properties)}
            targets = [_checkable(side, text_only=bool(old.other or new.other)) for side in (old, new)]
            first, second = (_check(t, list(named.values()), budget, seed, incidents) for t in targets)
            result.appeared = _only(second, first, targets[0].subject, named)
            result.gone = _only(first, second, targets[1].subject, named)
        if old.other or new.other:
            result.notes.append("With a side in another environment, findings are compared on text alone.")
    if differences.stopped:
        result.notes.append("A template ran away, so no further case was tried.")
    if why := differences.shortfall():
        result.problems.append(Problem(kind="unchecked", name="same_text", message=why))
    if differences.unexplained:
        result.notes.append(
            f"{differences.unexplained:,} cases differ in further ways: "
            f"no more than {MOST_REDUCTIONS} cases are reduced."
        )
    result.findings = sorted(differences.found.values(), key=urgency)
    result.cases, result.properties = differences.cases, differences.tallies()
    return result


def _feed(differences: Differences, cases: Iterable[Case]) -> None:
    for case in cases:
        differences.feed(case)
        if differences.stopped:
            return


def _surroundings(side: TargetSide) -> tuple[object, ...]:
    bundle = side.bundle
    return id(bundle.tokenizer), bundle.stop_ids, len(set(bundle.template_copies.values())) > 1


def _checkable(side: TargetSide, text_only: bool) -> Target:
    if not text_only or side.adapter:
        return side.target
    reference = side.other or Reference(replace(side.bundle, tokenizer=None, encoders={}))
    return Target(
        side.target.source, Subject(reference, side.subject.contract, inferred=side.subject.inferred)
    )


def _check(
    target: Target, properties: list[Property], examples: int, seed: int, incidents: Incidents | None
) -> list[Finding]:
    if incidents is not None:
        return examine(target, properties, incidents, lambda *_: None).findings
    examples = min(examples, stream.DEFAULT_EXAMPLES)
    return run(target, examples=examples, seed=seed, properties=properties, coverage=False).findings


def _only(
    findings: list[Finding], others: list[Finding], other: Subject, properties: dict[str, Property]
) -> list[Finding]:
    """A finding that the other side's run merely missed has neither appeared nor gone."""

    def shared(finding: Finding) -> bool:
        rendering = other.render(Case.from_dict(finding.case))
        return bool(alike(properties[finding.property], Signature.of(finding.property, finding), rendering))

    ids = {finding.id for finding in others}
    return [finding for finding in findings if finding.id not in ids and not shared(finding)]
