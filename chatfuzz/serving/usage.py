"""Whether an adapter or a parser was really put to the test."""

from __future__ import annotations

from collections import Counter

from chatfuzz.data.case import Case


class Usage:
    """Counts the cases of the stream. Those that the reducer makes have no origin, and do not count."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._compared = 0
        self._missed: Counter[str] = Counter()

    def hit(self, case: Case) -> None:
        self._compared += case.origin is not None

    def miss(self, case: Case, reason: str) -> None:
        """It was asked, and gave nothing that could be compared."""
        if case.origin is not None:
            self._missed[reason] += 1

    def shortfall(self) -> str | None:
        """Why the run cannot vouch for it: it was compared on no case, or on fewer than half of its own."""
        missed = self._missed.total()
        if self._compared and self._compared >= missed:
            return None
        if not missed:
            return f"{self.label} was compared on no case: none could be put to it."
        [(reason, _)] = self._missed.most_common(1)
        return (
            f"{self.label} was compared on only {self._compared:,} of "
            f"{self._compared + missed:,} cases: {reason}."
        )
