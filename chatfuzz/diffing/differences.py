"""From changes to differences: one for each cause, with a minimal case and an id that does not change."""

from __future__ import annotations

from collections import Counter

from chatfuzz.compare.comparison import Comparison
from chatfuzz.compare.difference import Difference, Level
from chatfuzz.compare.wording import region_of
from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER, features_of, is_ordinary
from chatfuzz.data.fields import fields_of
from chatfuzz.data.results import Finding, Tally
from chatfuzz.diffing.groups import GROUPS, Change, group_of
from chatfuzz.engine.ids import Signature, finding_id
from chatfuzz.loading.workers import tell
from chatfuzz.reduce.anonymise import Synthesiser
from chatfuzz.reduce.reducer import reduce
from chatfuzz.rendering.twin import contains_any

MOST_REDUCTIONS = 150
_LISTED = 6
_FLAKY = "The sides differ only some of the time."
_PRIVATE = (
    "A given request differs, but only with its own text, which is withheld. Add --keep-text to see it."
)
_WITHHELD = "An adapter's prompts may quote a given request, and are withheld. Add --keep-text to see them."

LEVELS: dict[Level, str] = {
    "outcome": "A request that one side answers, the other turns down.",
    "text": "The model gets another prompt for the same request.",
    "ids": "The model gets other token IDs for the same text.",
    "calls": "The model is shown other tool calls than before, and not only in other words.",
    "mask": "A fine-tune is trained on other parts of the same conversation.",
}


class Differences:
    """Feed it cases. With `private`, no difference holds their text."""

    def __init__(self, comparison: Comparison, *, private: bool = False) -> None:
        self.comparison = comparison
        self.private = private
        self.found: dict[str, Change] = {}
        self.cases = 0
        self.unexplained = 0
        """Cases with a further change, after the limit on reductions was reached."""
        self.stopped = False
        """A side ran away, and each further case could cost its whole time limit."""
        self._explained: dict[tuple[str, str, str], Finding] = {}
        self._details: dict[str, dict[str, None]] = {}
        self._reductions = self._prompted = 0
        self._compared: Counter[str] = Counter()
        self._differed: Counter[str] = Counter()

    def feed(self, case: Case) -> None:
        self.cases += 1
        tell(lambda: f"case {self.cases:,}")
        pair = self.comparison.outcomes(case)
        if pair is None:
            return
        changes = self.comparison.between(case, *pair)
        self.stopped = any(outcome.kind == "runaway" for outcome in pair)
        self._compared.update(self.comparison.levels(case, *pair))
        self._prompted += any(outcome.refusal is None for outcome in pair)
        self._differed.update({change.level for change in changes})
        causes = {}
        for change in changes:
            cause = self._cause(change) or self._investigate(case, change)
            if cause is None:
                self.unexplained += 1
                break
            self._learn(change, cause)
            causes[cause.id] = cause
        for cause in causes.values():
            cause.count += 1
            if case.row:
                cause.rows = cause.rows or []
                cause.rows.append(case.row)

    def shortfall(self) -> str | None:
        """Why finding no difference would prove nothing."""
        if self.comparison.too_long > self._prompted:
            return f"A server turned down {self.comparison.too_long:,} cases as too long."
        return None if self._prompted else "Neither side gave a prompt for any case."

    def tallies(self) -> dict[str, Tally]:
        reasons = {"ids": "the two sides do not both have IDs", "calls": "no prompt had a tool call"}
        reasons["mask"] = "neither side has a mask, or one is an adapter or in another environment"
        return {
            f"same_{level}": Tally(
                checked=self._compared[level],
                violated=self._differed[level],
                not_applicable=self.cases - self._compared[level],
                not_run=None if self._compared[level] else reasons.get(level, "no case gave two texts"),
            )
            for level in LEVELS
        }

    def _cause(self, change: Difference) -> Finding | None:
        return next((self._explained[key] for key in sorted(change.keys) if key in self._explained), None)

    def _investigate(self, case: Case, change: Difference) -> Finding | None:
        if self._reductions >= MOST_REDUCTIONS:
            return None
        self._reductions += 1
        comparison = self.comparison

        def shows(candidate: Case) -> bool:
            tell(lambda: "reducing a difference")
            return any(change.keys & other.keys for other in comparison.differences(candidate))

        if not self.stopped:
            case = reduce(case, shows, comparison.contract, retype=True).case
        if self.private:
            case = Synthesiser(comparison.new.subject).synthetic(case, shows, costly=self.stopped)
        changes = comparison.differences(case)
        if known := next(filter(None, (self._cause(c) for c in changes if c.keys & change.keys)), None):
            return known
        # What the minimal case shows for the first time has one cause, except that IDs are the tokenizer's.
        own = [c for c in changes if self._cause(c) is None and (c.level == "ids") == (change.level == "ids")]
        own = [c for c in own if (c.level == "mask") == (change.level == "mask")]
        finding = self._record(case, own, change.level)
        for other in own:
            self._learn(other, finding)
        return finding

    def _learn(self, change: Difference, cause: Finding) -> None:
        for key in change.explains:
            self._explained.setdefault(key, cause)

    def _identity(
        self, case: Case, own: list[Difference], name: str, features: frozenset[str]
    ) -> tuple[str, frozenset[str]]:
        """What goes into the id. One cause shows in many fields and in endless small ways."""
        if " crashes: " in name and not is_ordinary(features):
            return name.partition(":")[0], frozenset({max(features, key=ORDER.index)})
        pair = self.comparison.outcomes(case)
        old, new = (outcome.text for outcome in pair) if pair else (None, None)
        if old is None or new is None:
            return name, features
        if "switch" in features:
            switches = self.comparison.contract.switches
            holders = {region_of(f.kind) for f in fields_of(case) if contains_any(f.text, switches)}
            return f"switch in {' and '.join(sorted(holders))} text", frozenset()
        spaced = all(change.of_white_space for change in own)
        if own and spaced and not features.isdisjoint(("edge_space", "empty")):
            return "white space at the edges of text", frozenset()
        return name, features

    def _record(self, case: Case, own: list[Difference], level: Level) -> Finding:
        comparison = self.comparison
        level = max((change.level for change in own), key=list(LEVELS).index, default=level)
        name = min((change.name for change in own if change.level == level), default="unknown")
        features = features_of(case, comparison.contract.switches)
        name, needed = (
            self._identity(case, own, name, features) if level in ("text", "outcome") else (name, features)
        )
        # An adapter can remember, so even its answer to a synthetic case may quote a real one.
        withheld = self.private and bool(comparison.old.adapter or comparison.new.adapter)
        signature = Signature(f"same_{level}", "prompt", "withheld" if withheld else name, "diff")
        id = finding_id(signature, needed)
        if id not in self.found:
            self.found[id] = Change(
                group=group_of(own, level, features),
                id=id,
                property=signature.property,
                severity="error",
                message="",
                why=LEVELS[level],
                case=case.to_dict(),
                field=signature.field,
                damage=signature.damage,
                features=[feature for feature in ORDER if feature in features],
                count=0,
                evidence=comparison.evidence(case, masks=level == "mask") if own and not withheld else None,
            )
            self._details[id] = {}
        # A cause belongs to the most urgent group of any of its cases.
        self.found[id].group = min(self.found[id].group, group_of(own, level, features), key=GROUPS.index)
        lead = "in another case, " if self._details[id] else ""
        details = (
            [_WITHHELD]
            if withheld
            else [lead + d.detail for d in sorted(own, key=lambda d: d.level != level)]
        )
        self._details[id] |= dict.fromkeys(details or [_PRIVATE if self.private else _FLAKY])
        lines, more = list(self._details[id])[:_LISTED], len(self._details[id]) - _LISTED
        self.found[id].message = "\n".join([*lines, f"and {more} more"] if more > 0 else lines)
        return self.found[id]
