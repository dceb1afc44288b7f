"""From violations to findings: one for each root cause, reduced, under an id that does not change."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER
from chatfuzz.data.results import Finding
from chatfuzz.engine.evidence import evidence_for
from chatfuzz.engine.judge import violations
from chatfuzz.engine.reducer import Reduction, reduce
from chatfuzz.engine.weighing import is_echo, is_guesswork, names_its_cause, naming_features, severity_of
from chatfuzz.properties.base import Property, Violation
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage.regressions import Regression


class Signature(NamedTuple):
    property: str
    field: str
    damage: str
    path: str

    @classmethod
    def of(cls, name: str, source: Violation | Regression | Finding) -> Signature:
        return cls(name, source.field, source.damage, source.path)


def finding_id(signature: Signature, features: Iterable[str]) -> str:
    digest = hashlib.sha256("\n".join([*signature, *sorted(features)]).encode()).hexdigest()
    return f"{signature.property}-{digest[:8]}"


class Collector:
    def __init__(
        self, subject: Subject, regressions: Iterable[Regression], on_finding: Callable[[Finding], object]
    ) -> None:
        self.subject = subject
        self.regressions = {regression.id: regression for regression in regressions}
        self.on_finding = on_finding
        self.findings: dict[str, Finding] = {}
        self.given = False
        """The cases are a user's own requests, not generated ones."""
        self._causes: dict[tuple[Signature, bool, object], list[tuple[frozenset[str], Finding | None]]] = {}
        self._reductions: Counter[Signature] = Counter()
        self._seen: Counter[Signature] = Counter()

    def add(self, prop: Property, rendering: Rendering, found: list[Violation]) -> None:
        """A case that has all the features that are known to bring the same damage is not reduced again."""
        last = -1 if "system_only" in rendering.features else len(rendering.case.messages) - 1
        counted = set()
        for key, violation in {(Signature.of(prop.name, v), v.at == last, v.site): v for v in found}.items():
            signature = key[0]
            self._seen[signature] += 1
            causes = self._causes.setdefault(key, [])
            cause = next((cause for cause in causes if cause[0] <= rendering.features), None)
            if cause is None:
                # A template that is broken through and through must not take for ever; the allowance grows.
                if self._reductions[signature] > 16 + self._seen[signature] // 50:
                    continue
                self._reductions[signature] += 1
                cause = self._investigate(prop, violation, rendering.case)
                causes.append(cause)
            if cause[1] is not None and cause[1].id not in counted:
                counted.add(cause[1].id)
                cause[1].count += 1

    def replay(self, prop: Property, regression: Regression) -> bool:
        """Whether a regression still fails. It keeps its id, so it needs no reduction."""
        signature = Signature.of(prop.name, regression)
        rendering = self.subject.render(Case.from_dict(regression.case))
        violation = self._violation(prop, signature, rendering)
        if violation is None:
            return False
        features = frozenset(regression.features)
        finding = self._record(regression.id, prop, violation, rendering, features)
        at_end = violation.at == len(rendering.case.messages) - 1
        self._causes.setdefault((signature, at_end, violation.site), []).append((rendering.features, finding))
        return True

    def _violation(self, prop: Property, signature: Signature, rendering: Rendering) -> Violation | None:
        return next((v for v in violations(prop, rendering) if Signature.of(prop.name, v) == signature), None)

    def _investigate(
        self, prop: Property, seen: Violation, case: Case
    ) -> tuple[frozenset[str], Finding | None]:
        """The features that suffice for this damage, and its finding unless it does not count."""
        subject, signature = self.subject, Signature.of(prop.name, seen)

        def fails(candidate: Case) -> bool:
            found = violations(prop, subject.render(candidate))
            return any(Signature.of(prop.name, v) == signature and v.site == seen.site for v in found)

        if signature.field == "template" and signature.damage in ("syntax", "runaway"):
            # Each attempt on a template that runs away would cost its whole time limit.
            reduction = Reduction(case, frozenset(), frozenset())
        else:
            reduction = reduce(case, fails, subject.contract, retype=names_its_cause(seen))
        rendering = subject.render(reduction.case)
        violation = self._violation(prop, signature, rendering)
        if violation is None:  # It comes and goes, as with a template that draws at random.
            violation = Violation(
                seen.field, seen.damage, "This fails only some of the time.", path=seen.path
            )
        features = naming_features(violation, reduction.features)
        name = finding_id(signature, features)
        if name in self.findings:
            return reduction.sufficient, self.findings[name]
        guessed = is_guesswork(prop, violation, features) and not self.given
        if guessed or is_echo(prop, violation, features, self.findings.values()):
            return reduction.sufficient, None
        return reduction.sufficient, self._record(name, prop, violation, rendering, features)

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
            case=rendering.case.to_dict(),
            field=violation.field,
            damage=violation.damage,
            features=[feature for feature in ORDER if feature in features],
            path=violation.path,
            count=0,
            evidence=evidence_for(prop, violation, rendering),
        )
        self.on_finding(finding)
        return finding
