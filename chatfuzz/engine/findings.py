"""From violations to findings: one for each root cause, reduced, under an id that does not change."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER
from chatfuzz.data.results import Evidence, Finding, Severity, Side
from chatfuzz.engine.judge import given_to, violations
from chatfuzz.engine.reducer import reduce
from chatfuzz.properties.base import Property, Violation
from chatfuzz.rendering.evidence import evidence_of, side_of
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage.regressions import Regression

# Damage that names its cause. Any input that shows it shows the same fault, so the reducer may swap inputs.
_NAMED = (
    *("unescaped", "escaped", "escaped_twice", "ascii_escaped", "html_escaped", "python_repr"),
    *(
        "retyped",
        "trimmed",
        "malformed",
        "laid_out",
        "raw_json",
        "sentencepiece",
        "tokenized differently",
        "ids",
    ),
)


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
        for key in dict.fromkeys((Signature.of(prop.name, v), v.at == last, v.site) for v in found):
            signature = key[0]
            self._seen[signature] += 1
            causes = self._causes.setdefault(key, [])
            cause = next((cause for cause in causes if cause[0] <= rendering.features), None)
            if cause is None:
                # A template that is broken through and through must not take for ever; the allowance grows.
                if self._reductions[signature] > 16 + self._seen[signature] // 50:
                    continue
                self._reductions[signature] += 1
                cause = self._investigate(prop, signature, rendering.case, key[2])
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
        self, prop: Property, signature: Signature, case: Case, site: object
    ) -> tuple[frozenset[str], Finding | None]:
        subject = self.subject

        def fails(candidate: Case) -> bool:
            found = violations(prop, subject.render(candidate))
            return any(Signature.of(prop.name, v) == signature and v.site == site for v in found)

        if signature.field == "template" and signature.damage in ("syntax", "runaway"):
            return frozenset(), self._unreduced(prop, signature, case)
        reduction = reduce(
            case, fails, subject.contract, retype=signature.damage in _NAMED or site is not None
        )
        rendering = subject.render(reduction.case)
        violation = self._violation(prop, signature, rendering)
        if violation is None:  # It comes and goes, as with a template that draws at random.
            violation = Violation(*signature[1:3], "This fails only some of the time.", path=signature.path)
        features = reduction.features
        if signature.path != "reference" and not features.isdisjoint(_LARGE):
            features = frozenset(
                {"large"}
            )  # A serving path's limit is passed as well by one size as by another.
        name = finding_id(signature, features)
        if name in self.findings:
            return reduction.sufficient, self.findings[name]
        echoes = self._echoes(prop, violation, features)
        guessed = _is_guessed(prop, signature, features) and not self.given
        if echoes or guessed:
            return reduction.sufficient, None
        return reduction.sufficient, self._record(name, prop, violation, rendering, features)

    def _echoes(self, prop: Property, violation: Violation, features: frozenset[str]) -> bool:
        """Whether an earlier finding about the turn markers already names this one's cause."""
        causes = [f for f in self.findings.values() if f.property in _CAUSES and f.property != prop.name]
        if violation.echo and any(set(cause.features) == features for cause in causes):
            return True
        # A header that is written with the user's turn is out of place wherever turns do not alternate.
        attached = any(cause.damage == "start_unasked" and cause.features == ["flag_off"] for cause in causes)
        about_header = prop.topic in ("turns", "assistant_start") and violation.field == "assistant"
        return attached and about_header and not features.isdisjoint(_UNEVEN)

    def _unreduced(self, prop: Property, signature: Signature, case: Case) -> Finding | None:
        """Each attempt on a template that runs away would cost its whole time limit."""
        rendering = self.subject.render(case)
        violation = self._violation(prop, signature, rendering)
        name = finding_id(signature, ())
        if violation is None or name in self.findings:
            return self.findings.get(name)
        return self._record(name, prop, violation, rendering, frozenset())

    def _record(
        self, name: str, prop: Property, violation: Violation, rendering: Rendering, features: frozenset[str]
    ) -> Finding:
        regression = self.regressions.get(name)
        known = regression is not None and regression.status == "open"
        finding = self.findings[name] = Finding(
            id=name,
            property=prop.name,
            severity=self._severity(prop, violation, features),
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
            evidence=_evidence(prop, violation, rendering),
        )
        self.on_finding(finding)
        return finding

    def _severity(self, prop: Property, violation: Violation, features: frozenset[str]) -> Severity:
        """A fault is a hazard if it needs a request that servers rewrite, or that hardly anyone sends."""
        roles = self.subject.contract.roles
        converted = any(getattr(getattr(roles, name, None), "policy", None) == "convert" for name in features)
        rare = not features.isdisjoint({"system_only", "unanswered_call"}) or _is_guessed(
            prop, Signature.of(prop.name, violation), features
        )
        if (converted or rare) and violation.path == "reference" and prop.topic != "layout":
            return "warning"
        return violation.severity or prop.severity


_CAUSES = ("turns_open_and_close", "answer_is_opened", "transcript_is_closed")
_GARBLED = ("altered", "truncated", "normalised", "ascii_escaped", "html_escaped", "mutated")
_LARGE = ("long_text", "long_history", "many_tools", "many_calls")
_UNEVEN = ("consecutive_user", "consecutive_assistant", "assistant_first", "late_system")


def _is_guessed(prop: Property, signature: Signature, features: frozenset[str]) -> bool:
    """What a template's own arguments and message keys should do, only the contract's examples can say."""
    built_in = prop.check.__module__.startswith("chatfuzz.") and prop.topic != "layout"
    built_in = built_in and not (signature.damage in _GARBLED and signature.field != "ids")
    return built_in and signature.path == "reference" and not features.isdisjoint({"option", "extra_key"})


def _evidence(prop: Property, violation: Violation, rendering: Rendering) -> Evidence | None:
    given = given_to(prop, rendering)
    rendering = rendering if isinstance(given, str) else given
    reference = rendering.subject.reference

    def side(label: str, prompt: str | list[int]) -> Side:
        if isinstance(prompt, str):
            return side_of(reference, label, prompt)
        text = (
            reference.decode(prompt) if reference.bundle.tokenizer and _decodable(prompt, rendering) else None
        )
        return side_of(reference, label, text, prompt)

    actual = rendering.outcome if violation.actual is None else violation.actual
    if not isinstance(actual, str | list):
        return None
    char = violation.char
    try:
        char = char if violation.twin_char is None else rendering.real_position(violation.twin_char)
    except NotApplicable:
        char = None
    paired = violation.expected is not None
    expected = None if violation.expected is None else side(violation.labels[1], violation.expected)
    label = violation.labels[0] if paired or violation.actual is not None else "prompt"
    return evidence_of(side(label, actual), expected, char)


def _decodable(ids: list[int], rendering: Rendering) -> bool:
    tokenizer = rendering.subject.bundle.tokenizer
    return tokenizer is not None and all(0 <= number < 2**31 for number in ids)
