"""From violations to findings: one for each root cause, reduced, under an id that does not change.

Every violation ends in a finding. A new finding takes in whatever has its signature and its features. An open
one excuses only what its extent covers, and the rest is a finding of its own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage, Trait, has
from chatfuzz.data.extent import Extent, beyond, is_of_characters, joined, of_characters
from chatfuzz.data.features import CHARACTER_CLASSES, ORDER, is_ordinary
from chatfuzz.data.results import Finding, Severity
from chatfuzz.engine.causes import echoed, misread_alike, naming_features, severity_of
from chatfuzz.engine.evidence import evidence_for
from chatfuzz.engine.ids import Signature, alike, finding_id, merged
from chatfuzz.engine.reach import wider_cases
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.workers import tell
from chatfuzz.properties.base import Property, Violation
from chatfuzz.properties.rendering import stops_the_run
from chatfuzz.reduce.reducer import MOST_ATTEMPTS, Reduction, reduce, removals
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage.regressions import Regression

_PATH_ATTEMPTS = 1200
"""What one run may ask of an adapter or a parser for its reductions. It gains one for every two cases."""
_PATH_ATTEMPTS_EACH = 400
_PATH_ATTEMPTS_LEAST = 60
"""What damage that no failing finding has yet still gets when the rest is spent."""
_REDUCTIONS = 16
"""For one signature, once it has a finding that fails the run. It gains one for every fifty violations."""
_MOST_REMOVALS = 40


class _Kind(NamedTuple):
    """Violations of one kind with the same features have the same cause."""

    signature: Signature
    at_end: bool
    site: object
    severity: Severity | None


class _Cause(NamedTuple):
    features: frozenset[str]
    """They suffice for the damage."""
    finding: Finding


class Collector:
    def __init__(
        self, subject: Subject, regressions: Iterable[Regression], on_finding: Callable[[Finding], object]
    ) -> None:
        self.subject = subject
        self.regressions = {regression.id: regression for regression in regressions}
        self.on_finding = on_finding
        self.findings: dict[str, Finding] = {}
        self._extents: dict[str, Extent] = {}
        self._causes: dict[_Kind, list[_Cause]] = {}
        self._reductions: Counter[Signature] = Counter()
        self._seen: Counter[Signature] = Counter()
        self._attempts = 0
        self._hidden: dict[tuple[_Kind, frozenset[str]], list[_Cause]] = {}

    def add(self, prop: Property, rendering: Rendering, found: list[Violation]) -> list[Finding]:
        """The findings that a case's violations belong to. There is at least one for each of them."""
        owners: dict[str, Finding] = {}
        for kind, violation in self._kinds(prop, rendering, found).items():
            self._seen[kind.signature] += 1
            causes = self._explain(prop, kind, violation, rendering)
            if rendering.case.origin in ("file", "strategy"):
                if (kind, rendering.features) not in self._hidden:
                    self._hidden[kind, rendering.features] = self._behind(prop, kind, rendering, causes)
                causes += self._hidden[kind, rendering.features]
            owners |= {cause.finding.id: cause.finding for cause in causes}
        for finding in owners.values():
            finding.count += 1
        return list(owners.values())

    def replay(self, prop: Property, regression: Regression) -> bool:
        """Whether a regression still fails. It keeps its id, so it needs no reduction."""
        rendering = self.subject.render(Case.from_dict(regression.case))
        found = alike(prop, Signature.of(prop.name, regression), rendering)
        if found:
            self._extents[regression.id] = self._excused(prop, regression)
            finding = self._record(regression.id, prop, found[0], rendering, frozenset(regression.features))
            for kind in self._kinds(prop, rendering, found):
                self._causes.setdefault(kind, []).append(_Cause(rendering.features, finding))
        return bool(found)

    def extent_of(self, prop: Property, finding: Finding) -> Extent:
        """How far a finding's own case shows its fault to reach."""
        case = Case.from_dict(finding.case)
        found = alike(prop, Signature.of(prop.name, finding), self.subject.render(case))
        return self._measured(prop, merged(found), case) if found else frozenset()

    def _kinds(self, prop: Property, rendering: Rendering, found: list[Violation]) -> dict[_Kind, Violation]:
        last = -1 if "system_only" in rendering.features else len(rendering.case.messages) - 1
        groups: dict[_Kind, list[Violation]] = {}
        for v in found:
            groups.setdefault(_Kind(Signature.of(prop.name, v), v.at == last, v.site, v.severity), []).append(
                v
            )
        return {kind: merged(group) for kind, group in groups.items()}

    def _explain(
        self, prop: Property, kind: _Kind, violation: Violation, rendering: Rendering
    ) -> list[_Cause]:
        """A case with all the features of a known cause is reduced only for what lies beyond its extent."""
        known = self._causes.setdefault(kind, [])
        # The extent tells which characters a cause reaches, so their class says nothing more.
        present = rendering.features | (
            CHARACTER_CLASSES if is_of_characters(violation.extent) else frozenset()
        )
        causes = [cause for cause in known if cause.features <= present]
        left = violation.extent
        while True:
            if new := next((cause for cause in causes if not cause.finding.known), None):
                # What a user's own request holds must not be stored.
                self._widen(new.finding, frozenset() if rendering.case.origin == "file" else violation.extent)
                return [new]
            for cause in causes:
                left = beyond(left, self._extents[cause.finding.id])
            if causes and not left:
                return causes[:1]
            wanted = min(left) if causes else None
            causes.append(self._investigate(prop, kind, violation, rendering, wanted))
            known.append(causes[-1])
            left -= {wanted}

    def _behind(
        self, prop: Property, kind: _Kind, rendering: Rendering, causes: list[_Cause]
    ) -> list[_Cause]:
        """A user's case may be the only one of its sort, so its causes are taken away to judge the rest."""
        if (
            not all(cause.features for cause in causes)
            or self._allowance(kind.signature) <= _PATH_ATTEMPTS_LEAST
        ):
            return []
        contract = self.subject.contract
        simpler = map(self.subject.render, removals(rendering.case, contract))
        free = (
            r
            for r in simpler
            if is_ordinary(r.features - rendering.features)
            and not any(c.features <= r.features for c in causes)
        )
        for other in islice(free, _MOST_REMOVALS):
            for its, violation in self._kinds(prop, other, self._try(prop, kind.signature, other)).items():
                more = self._explain(prop, its, violation, other)
                return [*more, *self._behind(prop, its, other, [*causes, *more])]
        return []

    def _try(self, prop: Property, signature: Signature, rendering: Rendering) -> list[Violation]:
        self._attempts += signature.path != "reference"
        tell(lambda: f"reducing a case of {prop.name}")
        return alike(prop, signature, rendering)

    def _allowance(self, signature: Signature) -> int:
        """How many attempts the next reduction may make."""
        if signature.path == "reference":
            return MOST_ATTEMPTS
        left = _PATH_ATTEMPTS + self._seen.total() // 2 - self._attempts
        return max(min(left, _PATH_ATTEMPTS_EACH), _PATH_ATTEMPTS_LEAST)

    def _investigate(
        self, prop: Property, kind: _Kind, seen: Violation, rendering: Rendering, wanted: str | None
    ) -> _Cause:
        """Reduce a case, keeping the `wanted` part of its extent, and find or make its finding."""
        signature, subject, attempts = kind.signature, self.subject, self._allowance(kind.signature)
        # What is broken all over must not take for ever. A finding that fails the run stands for it.
        spent = self._reductions[signature] > _REDUCTIONS + self._seen[signature] // 50
        if spent or attempts <= _PATH_ATTEMPTS_LEAST:
            for finding in self.findings.values():
                worst = finding.severity == "error" or (seen.severity or prop.severity) == "warning"
                if Signature.of(finding.property, finding) == signature and worst and not finding.known:
                    return _Cause(rendering.features, finding)
        self._reductions[signature] += 1

        def showing(case: Case) -> list[Violation]:
            found = self._try(prop, signature, subject.render(case))
            return [v for v in found if v.site == seen.site and (wanted is None or wanted in v.extent)]

        if stops_the_run(seen, subject):
            reduction = Reduction(rendering.case, frozenset(), frozenset())
        else:
            retype = has(seen.damage, Trait.CAUSE) or seen.site is not None
            reduction = reduce(
                rendering.case,
                lambda case: bool(showing(case)),
                subject.contract,
                retype=retype,
                attempts=attempts,
            )
        case = reduction.case
        if (
            seen.damage == Damage.RUNAWAY
            and case is not rendering.case
            and isinstance(Reference(subject.bundle).render(case), str)
        ):
            case = rendering.case  # The reduced one is only slow: it passes under the whole time limit.
        # It may come and go, as with a template that draws at random.
        fleeting = Violation(seen.field, seen.damage, "This fails only some of the time.", path=seen.path)
        violation = merged(showing(case) or [fleeting])
        return _Cause(
            reduction.sufficient, self._identify(prop, violation, subject.render(case), reduction.features)
        )

    def _identify(
        self, prop: Property, violation: Violation, rendering: Rendering, needs: frozenset[str]
    ) -> Finding:
        signature, features = Signature.of(prop.name, violation), naming_features(violation, needs)
        waiting = (r for r in self.regressions.values() if r.status == "open" and r.id not in self.findings)
        entries: list[Finding | Regression] = [*self.findings.values(), *waiting]
        namesakes = [
            e for e in entries if Signature.of(e.property, e) == signature and features == set(e.features)
        ]
        left = violation.extent
        for entry in namesakes:
            if isinstance(entry, Finding) and not entry.known:
                return entry
            if isinstance(entry, Regression):
                self._extents[entry.id] = self._excused(prop, entry)
            left = beyond(left, self._extents[entry.id])
            # The id of a runaway has no features, so its case must tell whether this is the same one.
            same = (
                violation.damage != Damage.RUNAWAY
                or needs <= self.subject.render(Case.from_dict(entry.case)).features
            )
            if same and not left:
                return self.findings.get(entry.id) or self._record(
                    entry.id, prop, violation, rendering, features
                )
        symptom = frozenset({f"{prop.name}: {violation.damage}"})
        if cause := echoed(prop, violation, features, self.findings.values()):
            stored = self.regressions.get(cause.id)
            if (
                not cause.known
                or not violation.echo
                or (stored and (stored.covers is None or symptom <= self._extents[cause.id]))
            ):
                self._widen(cause, symptom if violation.echo else frozenset())
                return cause
        if not namesakes and (cause := misread_alike(prop, violation, features, self.findings.values())):
            symptom = violation.extent | {f"{violation.damage} with {', '.join(sorted(features))}"}
            if not cause.known or not beyond(symptom, self._extents[cause.id]):
                self._widen(cause, symptom)
                return cause
        # Beside an open finding that has its id, it is named after what that one does not cover.
        name = finding_id(
            signature, [*features, *(sorted(left)[:1] or sorted(needs))] if namesakes else features
        )
        self._extents[name] = self._measured(prop, violation, rendering.case)
        return self._record(name, prop, violation, rendering, features)

    def _measured(self, prop: Property, violation: Violation, case: Case) -> Extent:
        signature = Signature.of(prop.name, violation)
        wider = wider_cases(case, violation.extent, self.subject.contract) if violation.extent else ()
        found = (v for other in wider for v in self._try(prop, signature, self.subject.render(other)))
        return joined(violation.extent, *(v.extent for v in found))

    def _excused(self, prop: Property, regression: Regression) -> Extent:
        if regression.covers is not None:
            return frozenset(regression.covers)
        # Other fields may have been sound when it was promoted, so only its characters are measured.
        case = Case.from_dict(regression.case)
        found = alike(prop, Signature.of(prop.name, regression), self.subject.render(case))
        return (
            merged(found).extent | of_characters(self._measured(prop, merged(found), case))
            if found
            else frozenset()
        )

    def _widen(self, finding: Finding, extent: Extent) -> None:
        if not finding.known and beyond(extent, self._extents[finding.id]):
            self._extents[finding.id] = joined(self._extents[finding.id], extent)
            finding.covers = sorted(self._extents[finding.id])

    def _record(
        self, name: str, prop: Property, violation: Violation, rendering: Rendering, features: frozenset[str]
    ) -> Finding:
        regression = self.regressions.get(name)
        known = regression is not None and regression.status == "open"
        finding = self.findings[name] = Finding(
            id=name,
            property=prop.name,
            severity=severity_of(prop, violation, features, self.subject.contract),
            known=known,
            returned=regression is not None and not known,
            reason=regression.reason if regression else None,
            message=violation.message,
            why=prop.why,
            case=(violation.case or rendering.case).to_dict(),
            field=violation.field,
            damage=str(violation.damage),
            features=[feature for feature in ORDER if feature in features],
            path=violation.path,
            covers=sorted(self._extents[name]),
            count=0,
            evidence=evidence_for(prop, violation, rendering),
        )
        self.on_finding(finding)
        return finding
