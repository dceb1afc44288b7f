"""From a target and its findings to a patch, and to what became of each finding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.run import run
from chatfuzz.engine.target import Target
from chatfuzz.loading.bundle import same_template
from chatfuzz.properties.base import Property
from chatfuzz.rendering.subject import Subject
from chatfuzz.repair.files import Change, changes, readable, with_endings_of
from chatfuzz.repair.gate import Known
from chatfuzz.repair.search import Search, Step, shows


class Outcome(NamedTuple):
    """What became of one finding."""

    finding: Finding
    status: Literal["fixed", "withheld", "left"]
    """`withheld`: there is an edit for it, but that changes ordinary prompts."""
    edit: str = ""
    """What the edit does."""
    safe: bool = True


@dataclass
class Repair:
    result: TargetResult
    """The check of the original. Each finding that is mended has its `patch`."""
    templates: dict[str, str] = field(default_factory=dict)
    """The patched templates, by name. A single one is called `default`."""
    changes: list[Change] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    """For each error, and each warning that `fix` attempts."""
    compared: int = 0
    """How many requests the patch was verified on."""
    files: list[Path] = field(default_factory=list)
    """All that the source was read from."""

    @property
    def patch(self) -> str:
        """A unified diff of the source's files. It is empty if nothing was mended."""
        return "".join(change.diff for change in self.changes)

    @property
    def template(self) -> str:
        return self.templates["default"]


def repair(
    target: Target,
    result: TargetResult,
    properties: Sequence[Property],
    *,
    unsafe: bool,
    seed: int,
    examples: int,
    given: Iterable[Case] | None = None,
) -> Repair:
    """`given` are the user's requests, where the `result` is a check of those alone."""
    own, bundle = target.subject, target.subject.bundle
    # An adapter or a parser goes on using the template that it has.
    subject = Subject(own.reference, own.contract, inferred=own.inferred)
    subject.pinned, subject.approved = own.pinned, own.approved
    target = replace(target, subject=subject, regressions=[], explained=False)
    baseline = result.findings
    if given is not None and baseline:
        baseline = run(target, examples=examples, seed=seed, properties=properties, coverage=False).findings
    search = Search(target, properties, unsafe, seed, examples, () if given is None else given)
    search.run(result.findings, baseline)
    patched = search.current.bundle.templates
    outcomes, patches = [], {}
    for known in search.known(result.findings):
        finding = known.finding
        if step := _mending(search, known):
            if id(step) not in patches:
                patches[id(step)] = readable(bundle, (search.alone(step) or search.current).bundle.templates)
            finding.patch = patches[id(step)]
            outcomes.append(Outcome(finding, "fixed", step.proposal.title, step.safe))
        elif finding.id in search.withheld:
            outcomes.append(Outcome(finding, "withheld", search.withheld[finding.id], safe=False))
        elif finding.severity == "error" or search.attempts(known):
            outcomes.append(Outcome(finding, "left"))
    approved = (own.approved or own).bundle.templates
    departs = not all(same_template(text, approved.get(name, "")) for name, text in patched.items())
    if search.steps and own.pinned and departs:
        result.notes.append("The patched template is not the family's approved one: see `chatfuzz approve`.")
    templates = {name: with_endings_of(bundle.templates[name], text) for name, text in patched.items()}
    return Repair(
        result, templates, changes(bundle, templates), outcomes, search.compared, [*bundle.files.values()]
    )


def _mending(search: Search, known: Known) -> Step | None:
    """The step since which a finding is gone."""
    if any(finding.id == known.finding.id for finding in search.left) or shows(known, search.current):
        return None
    return next(
        (s for s in search.steps[::-1] if any(k.finding.id == known.finding.id for k in s.mended)), None
    )
