"""Try proposals for each finding in turn, and keep those that are verified."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from chatfuzz.data.build import lengthened
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Trait, has
from chatfuzz.data.features import ORDER
from chatfuzz.data.results import Finding
from chatfuzz.engine.explain import fault_of
from chatfuzz.engine.run import run
from chatfuzz.engine.stream import DEFAULT_EXAMPLES
from chatfuzz.engine.target import Target
from chatfuzz.inference.infer import infer
from chatfuzz.loading.bundle import same_template
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.syntax import unix_lines
from chatfuzz.locate.places import scene_of
from chatfuzz.locate.remedies import concerns_template
from chatfuzz.locate.scene import Fault, is_cured
from chatfuzz.properties.base import Property
from chatfuzz.rendering.subject import Subject
from chatfuzz.repair import requests
from chatfuzz.repair.edits import Proposal, applied
from chatfuzz.repair.engines import broken_on_other_engines
from chatfuzz.repair.gate import Gate, Known, Objection
from chatfuzz.repair.proposals import proposals_for, reversals

_PROPOSALS = 70
"""For one finding."""
_COMPILED = 2_000_000
"""Characters of template that a whole search may compile."""
_SMALL = 16
"""Characters that an edit may add and still be tried as the first of two."""
_MOST_UNDONE = 4
"""After so many steps were taken back, no new one is tried."""


@dataclass
class Step:
    """One kept proposal."""

    proposal: Proposal
    name: str
    """Of the template, among the bundle's."""
    before: Subject
    after: Subject
    mended: list[Known]
    safe: bool


@dataclass
class Search:
    target: Target
    properties: Sequence[Property]
    unsafe: bool
    seed: int = 0
    examples: int = DEFAULT_EXAMPLES
    given: Iterable[Case] = ()
    """A user's own requests. The patch is verified on them too."""
    steps: list[Step] = field(default_factory=list)
    withheld: dict[str, str] = field(default_factory=dict)
    """By the id of a finding, the title of an edit that only `unsafe` allows."""
    left: list[Finding] = field(default_factory=list)
    """What a check of the patched template finds."""
    compared: int = 0
    """How many requests the whole patch was verified on."""

    def __post_init__(self) -> None:
        self.original = self.target.subject
        self._named = {prop.name: prop for prop in self.properties}
        self._cases: list[Case] = []
        self._failed: set[tuple[str, ...]] = set()
        self._blamed: set[str] = set()
        self._tried: set[tuple[str, str]] = set()
        self._compiled = 0

    @property
    def current(self) -> Subject:
        return self.steps[-1].after if self.steps else self.original

    def run(self, wanted: list[Finding], baseline: list[Finding]) -> None:
        """Mend the `wanted` findings. The `baseline` is all that the template is known to have."""
        self.left, self._known = baseline, self.known([*wanted, *baseline])
        ids = {known.finding.id for known in self._known}
        wanted = [known.finding for known in self.known(wanted) if self.attempts(known)]
        todo, undone = self.known(wanted), 0
        while True:
            self._mend_all(todo)
            if not self.steps:
                return
            found = self._check()
            while undone < _MOST_UNDONE and self._mend_all(self._follow_ups(found, wanted, ids)):
                found = self._check()
            culprit = self._in_vain(found)
            if culprit is None:
                culprit = self._culprit([known for known in self.known(found) if known.finding.id not in ids])
            if culprit is None:
                self.left = found
                return
            # What came after it was made for another text, so it is proposed again.
            undone += 1
            blamed = self.steps[culprit]
            goal = blamed.mended[0].finding.id
            self._failed.add(
                (goal, *_key(blamed.proposal, unix_lines(blamed.before.bundle.templates[blamed.name])))
            )
            again = self.steps[culprit + (goal in self._blamed) :] if undone < _MOST_UNDONE else []
            self._tried -= {known.key for step in again for known in step.mended}
            self._blamed.add(goal)
            del self.steps[culprit:]
            todo = self.known(wanted)

    def attempts(self, known: Known) -> bool:
        """A warning that the approved template has too is no reason to depart from that."""
        approved = self.original.approved
        accepted = known.finding.severity != "error" and approved is not None and shows(known, approved)
        return can_be_mended(known) and not accepted

    def alone(self, step: Step) -> Subject | None:
        """The original with only this step's kind of edit, if that is verified without the other steps."""
        if step is self.steps[0]:
            return step.after
        goal, template = step.mended[0], unix_lines(self.original.bundle.templates[step.name])
        alike = (
            p
            for p in islice(self._proposals(goal, template, self.original), _PROPOSALS)
            if p.title == step.proposal.title
        )
        for proposal in islice(alike, 4):
            if isinstance(own := self._verified(proposal, step.name, self.original, goal), Step):
                return own.after
        return None

    def known(self, findings: Iterable[Finding]) -> list[Known]:
        return [Known(f, self._named[f.property]) for f in findings if f.property in self._named]

    def _verified(
        self, proposal: Proposal, name: str, before: Subject, goal: Known, *, alone: bool = True
    ) -> Step | Objection | None:
        """None if the finding stays. Unless the edit must stand `alone`, it may bring a fault to light."""
        text = applied(unix_lines(before.bundle.templates[name]), proposal.edits)
        self._compiled += len(text)
        after = _edited(before, name, text)
        fault = fault_of(*goal)
        longer = fault._replace(case=lengthened(fault.case, 2))
        if not is_cured(fault, before, after) or _only_suits_its_case(longer, before, after):
            return None
        others = (k for k in self._known if k.finding.id != goal.finding.id and shows(k, before))
        mended = [goal, *(k for k in others if is_cured(fault_of(*k), before, after))]
        if before.inferred:
            after = infer(after.reference)[0]
        self._cases = self._cases or requests.screening(self.original, self.seed)
        own = [Case.from_dict(known.finding.case) for known in self._known]
        gate = Gate(before, after, mended, self._known, self.properties)
        for objection, case in gate.objections([*own, *self._cases]):
            if alone or objection != Objection.NEW_FAULT:
                self._cases.insert(0, case)
                return objection
        return None if shows(goal, after) else Step(proposal, name, before, after, mended, gate.safe)

    def _mend_all(self, todo: list[Known]) -> bool:
        """Wire shapes come first, since a new branch must take them too. Then the most ordinary request."""
        count = len(self.steps)

        def rank(known: Known) -> tuple[bool, bool, int]:
            features = [ORDER.index(feature) for feature in known.finding.features]
            return not known.of_shape, known.finding.field != "parts", max(features, default=-1)

        for known in sorted(todo, key=rank):
            if known.key not in self._tried and shows(known, self.current):
                self._tried.add(known.key)
                self._mend(known)
        return len(self.steps) > count

    def _mend(self, known: Known) -> None:
        before, fault = self.current, fault_of(*known)
        template = before.reference.template_for(fault.case)
        name = "tool_use" if template is before.bundle.templates.get("tool_use") else "default"
        for step in self._attempts(known, name, unix_lines(template)):
            if isinstance(step, Step):
                if step.safe or self.unsafe:
                    self.steps.append(step)
                else:
                    self.withheld |= {mended.finding.id: step.proposal.title for mended in step.mended}
                return

    def _attempts(self, known: Known, name: str, template: str) -> Iterator[Step | Objection | None]:
        """Some faults take two edits. So at last one may bring a new fault, which the next must end."""
        seen, halves, of_markers = {template}, [], has(known.finding.damage, Trait.MARKERS)
        for proposal in islice(self._proposals(known, template, self.current), _PROPOSALS):
            text = applied(template, proposal.edits)
            key = known.finding.id, *_key(proposal, template)
            if text not in seen and key not in self._failed and self._compiled < _COMPILED:
                seen.add(text)
                yield (outcome := self._verified(proposal, name, self.current, known))
                if outcome == Objection.NEW_FAULT and (len(text) <= len(template) + _SMALL or of_markers):
                    halves.append(proposal)
                else:
                    self._failed.add(key)
        if known.finding.id not in self._blamed:
            yield from (self._verified(half, name, self.current, known, alone=False) for half in halves[:3])

    def _proposals(self, known: Known, template: str, subject: Subject) -> Iterator[Proposal]:
        fault, approved = fault_of(*known), subject.approved
        if approved is not None:
            yield from reversals(template, approved.reference.template_for(fault.case))
        if scene := scene_of(fault, subject):
            yield from proposals_for(scene)

    def _check(self) -> list[Finding]:
        """A mended template is meant to differ from the approved one, so its wording is not held to that."""
        target, properties = (
            replace(self.target, subject=self.current),
            [p for p in self.properties if not p.compares],
        )
        return run(
            target, examples=self.examples, seed=self.seed, properties=properties, coverage=False
        ).findings

    def _follow_ups(self, found: list[Finding], wanted: list[Finding], ids: set[str]) -> list[Known]:
        """What the edits left of a fault, or brought to light."""
        asked = {finding.id for finding in wanted}
        new = self.known(f for f in found if f.id in asked or f.id not in ids)
        self._known += [k for k in new if all(k.finding.id != other.finding.id for other in self._known)]
        return [known for known in new if concerns_template(*known) and (can_be_mended(known) or known.loses)]

    def _in_vain(self, found: list[Finding]) -> int | None:
        """A step after which other requests still show all that it was to end."""
        left = {
            finding.id for finding in found if can_be_mended(Known(finding, self._named[finding.property]))
        }
        vain = (n for n, step in enumerate(self.steps) if all(k.finding.id in left for k in step.mended))
        return next(vain, None)

    def _culprit(self, new: list[Known]) -> int | None:
        """The step to blame, if the patch brings a finding, harms a request or breaks another engine."""
        mended = [known for step in self.steps for known in step.mended]
        for known in new:
            if not self._is_by_chance(known, mended):
                return self._first(known)
        cases = [*requests.fresh(self.original, self.seed)]
        gate = Gate(self.original, self.current, mended, self._known, self.properties, safe=not self.unsafe)
        self.compared = len({case.key for case in chain(cases, self._cases)})
        for objection, case in gate.objections(chain(cases, self.given)):
            changing = [n for n, s in enumerate(self.steps) if s.before.prompt(case) != s.after.prompt(case)]
            # A fault that came to light between two steps touches requests too.
            blamed = [n for n in changing if self._objects(self.steps[n], case)]
            if blamed or objection != Objection.UNTOUCHED:
                self._cases.insert(0, case)
                return (blamed or changing or [0])[-1]
        if broken_on_other_engines(self.original, self.current, self._cases):
            return next(
                n
                for n, s in enumerate(self.steps)
                if broken_on_other_engines(self.original, s.after, self._cases)
            )
        return None

    def _objects(self, step: Step, case: Case) -> bool:
        gate = Gate(step.before, step.after, step.mended, self._known, self.properties)
        return any(gate.objections([case])) or not (gate.safe or self.unsafe)

    def _is_by_chance(self, known: Known, mended: list[Known]) -> bool:
        """An edit shifts the stream, which may then meet one of the original's faults."""
        case = Case.from_dict(known.finding.case)
        untouched = self.original.prompt(case) == self.current.prompt(case)
        return (
            untouched and shows(known, self.original) and all(known.signature != k.signature for k in mended)
        )

    def _first(self, known: Known) -> int:
        """The step since which a new finding shows, or the one that mended only a part of its fault."""
        case = Case.from_dict(known.finding.case)
        for blamed in (
            lambda step: shows(known, step.after) and not shows(known, step.before),
            lambda step: any(known.signature == other.signature for other in step.mended),
            lambda step: step.before.prompt(case) != step.after.prompt(case),
            lambda step: any(known.prop is other.prop for other in step.mended),
        ):
            if numbers := [number for number, step in enumerate(self.steps) if blamed(step)]:
                return numbers[-1]
        return len(self.steps) - 1


def _edited(base: Subject, name: str, text: str) -> Subject:
    """Under the contract of `base`. Every stored copy of the template is edited alike."""
    bundle, old = base.bundle, base.bundle.templates[name]
    copies = {
        file: text if same_template(copy, old) else copy for file, copy in bundle.template_copies.items()
    }
    edited = replace(bundle, templates=bundle.templates | {name: text}, template_copies=copies)
    subject = Subject(Reference(edited), base.contract, inferred=base.inferred)
    subject.pinned, subject.approved = base.pinned, base.approved
    return subject


def shows(known: Known, subject: Subject) -> bool:
    fault = fault_of(*known)
    return bool(fault.shown_by(subject.render(fault.case)))


def _only_suits_its_case(longer: Fault, before: Subject, after: Subject) -> bool:
    return all(longer.shown_by(subject.render(longer.case)) for subject in (after, before))


def can_be_mended(known: Known) -> bool:
    """Other warnings are hazards of a use, or the format's own choice."""
    return concerns_template(*known) and (known.finding.severity == "error" or known.of_shape)


def _key(proposal: Proposal, template: str) -> tuple[str, ...]:
    """It stays the same while other parts of the template change."""
    return tuple(template[max(start - 80, 0) : end] + text for start, end, text in proposal.edits)
