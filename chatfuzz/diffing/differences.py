"""From changes to differences: one for each cause, with a minimal case and an id that does not change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER, features_of
from chatfuzz.data.results import Finding, Tally
from chatfuzz.diffing.causes import Change, Level
from chatfuzz.diffing.comparison import Comparison
from chatfuzz.engine.findings import Signature, finding_id
from chatfuzz.engine.reducer import reduce
from chatfuzz.engine.synthetic import Synthesiser

MOST_REDUCTIONS = 60
_LISTED = 6

LEVELS: dict[Level, str] = {
    "outcome": "A request that one side answers, the other turns down.",
    "text": "The model gets another prompt for the same request.",
    "ids": "The model gets other token IDs for the same text.",
    "calls": "The model is shown other tool calls than before, and not only in other words.",
}


class Differences:
    """Feed it cases. With `private`, no difference holds their text."""

    def __init__(self, comparison: Comparison, *, private: bool = False) -> None:
        self.comparison = comparison
        self.private = private
        self.found: dict[str, Finding] = {}
        self.cases = 0
        self.unexplained = 0
        """Cases with a further change, after the limit on reductions was reached."""
        self.stopped = False
        """A side ran away, and each further case could cost its whole time limit."""
        self._explained: dict[tuple[str, str, str], Finding] = {}
        self._reductions = 0
        self._compared: Counter[str] = Counter()
        self._differed: Counter[str] = Counter()

    def feed(self, case: Case) -> None:
        outcome = self.comparison.outcome(case)
        self.cases += 1
        self.stopped = outcome.ran_away
        self._compared.update(outcome.compared)
        self._differed.update({change.level for change in outcome.changes})
        causes = {}
        for change in outcome.changes:
            cause = self._cause(change) or self._investigate(case, change)
            if cause is None:
                self.unexplained += 1
                break
            self._explained.update(dict.fromkeys(change.keys - self._explained.keys(), cause))
            causes[cause.id] = cause
        for cause in causes.values():
            cause.count += 1

    def tallies(self) -> dict[str, Tally]:
        reasons = {"ids": "the two sides do not both have IDs", "calls": "no prompt had a tool call"}
        return {
            f"same_{level}": Tally(
                checked=self._compared[level],
                violated=self._differed[level],
                not_applicable=self.cases - self._compared[level],
                not_run=None if self._compared[level] else reasons.get(level, "no case gave two texts"),
            )
            for level in LEVELS
        }

    def _cause(self, change: Change) -> Finding | None:
        return next((self._explained[key] for key in sorted(change.keys) if key in self._explained), None)

    def _investigate(self, case: Case, change: Change) -> Finding | None:
        if self._reductions >= MOST_REDUCTIONS:
            return None
        self._reductions += 1
        comparison = self.comparison

        def shows(candidate: Case) -> bool:
            return any(change.keys & other.keys for other in comparison.outcome(candidate).changes)

        if not self.stopped:
            case = reduce(case, shows, comparison.contract, retype=True).case
        if self.private:
            case = self._synthetic(case, shows)
        changes = comparison.outcome(case).changes
        # What the minimal case shows for the first time has one cause, except that IDs are the tokenizer's.
        own = [c for c in changes if self._cause(c) is None and (c.level == "ids") == (change.level == "ids")]
        finding = self._record(case, own, change.level)
        for other in own:
            self._explained.update(dict.fromkeys(other.keys, finding))
        return finding

    def _synthetic(self, case: Case, shows: Callable[[Case], bool]) -> Case:
        return Synthesiser(self.comparison.new.subject).synthetic(case, shows, costly=self.stopped)

    def _record(self, case: Case, own: list[Change], level: Level) -> Finding:
        comparison = self.comparison
        level = max((change.level for change in own), key=list(LEVELS).index, default=level)
        details = list(dict.fromkeys(change.detail for change in own))
        lines = details[:_LISTED] + [f"and {len(details) - _LISTED} more"] * (len(details) > _LISTED)
        damage = min((change.name for change in own if change.level == level), default="unknown")
        evidence = comparison.evidence(case) if own else None
        if not own:
            lines = ["The sides differ only some of the time."]
        if self.private and not own:
            lines = ["A given request differs, but only with its own text. Add --keep-text to see it."]
        elif self.private and (comparison.old.adapter or comparison.new.adapter):
            # An adapter can remember, so even its answer to a synthetic case may quote a real one.
            lines, evidence, damage = (
                ["An adapter's prompts are withheld. Add --keep-text to see them."],
                None,
                "",
            )
        features = features_of(case, comparison.contract.switches)
        signature = Signature(f"same_{level}", "prompt", damage, "diff")
        finding = Finding(
            id=finding_id(signature, features),
            property=signature.property,
            severity="error",
            message="\n".join(lines),
            why=LEVELS[level],
            case=case.to_dict(),
            field=signature.field,
            damage=damage,
            features=[feature for feature in ORDER if feature in features],
            count=0,
            evidence=evidence,
        )
        return self.found.setdefault(finding.id, finding)
