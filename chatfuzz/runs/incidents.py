"""The rows of a `--case` file as a stream, and what is to be said of reading them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from chatfuzz.data.case import Case
from chatfuzz.data.errors import CaseError
from chatfuzz.data.results import Finding, Problem, listed_rows
from chatfuzz.loading.casefile import holds_nothing, row_of
from chatfuzz.loading.documents import Entry, entries
from chatfuzz.runs.privacy import Censor
from chatfuzz.storage.files import STATE

_LOOKED_AT = 500
"""So many rows tell whether a file is for training."""
_EXPLAINED = 10
"""So many unreadable rows get a message of their own."""


@dataclass
class Reading:
    """What one pass over the file, or over a share of its rows, has met."""

    rows: int = 0
    at: tuple[int, float] = 0, 0.0
    """The latest row, and how much of the file had been read by then."""
    goes_on: bool = False
    """The pass ended before the file did."""
    unreadable: list[int] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    doubts: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add(self, other: Reading) -> None:
        self.rows += other.rows
        self.unreadable = sorted([*self.unreadable, *other.unreadable])
        self.errors |= other.errors
        for doubt, count in other.doubts.items():
            self.doubts[doubt] += count

    def problems(self) -> list[Problem]:
        said = [(self.errors[number], [number]) for number in self.unreadable[:_EXPLAINED]]
        if rest := self.unreadable[_EXPLAINED:]:
            said.append((f"{len(rest):,} more could not be read.", rest))
        return [
            Problem(kind="unchecked", name=listed_rows(rows), message=why, rows=rows) for why, rows in said
        ]

    def notes(self) -> list[str]:
        return [f"{count:,} of {self.rows:,} rows {doubt}." for doubt, count in self.doubts.items()]


class Incidents:
    """Raises CaseError at once if the file cannot be opened, or if none of its rows can be read."""

    training = False
    """At least half of its first rows are transcripts."""
    max_length: int | None = None
    jobs = 1
    numbered = True
    """Its cases are the rows of the file themselves."""

    def __init__(
        self, path: Path, *, keep_text: bool = False, max_length: int | None = None, jobs: int = 1
    ) -> None:
        self.path, self.max_length, self.jobs = path, max_length, jobs
        self.saved = [folder.name for folder in path.resolve().parents[1:3]] == ["findings", STATE]
        """The file is a finding that chatfuzz saved, so its text has been dealt with."""
        self.censor = None if keep_text or self.saved else Censor()
        self.private = self.censor is not None
        self.reading = Reading()
        # A file may be larger than memory, and a pipe can be read only once.
        self._piped = None if path.is_file() else list(entries(path))
        closed = [case.mode == "closed" for case in islice(self.rows(), _LOOKED_AT)]
        if not closed:
            errors = self.reading.errors
            raise CaseError(errors[min(errors)]) if errors else holds_nothing(path)
        self.training = not self.saved and (max_length is not None or 2 * sum(closed) >= len(closed))

    def showing(self, finding: Finding) -> list[str]:
        """The options that show a finding which needs the rows themselves."""
        if finding.path != "rows":
            return ["--case", str(self.path), "--keep-text"]
        return [
            "--case",
            str(self.path),
            *(["--max-length", str(self.max_length)] if self.max_length else []),
        ]

    def progress(self) -> str:
        row, share = self.reading.at
        return f"{self.path.name}, row {row:,} ({share:.0%})" if share else f"reading {self.path.name}"

    def __iter__(self) -> Iterator[Case]:
        return self.rows()

    def rows(self, wanted: Callable[[int], bool] = bool, last: int | None = None) -> Iterator[Case]:
        """A new pass, over the rows whose numbers are wanted, up to the `last`."""
        reading = self.reading = Reading()
        for number, entry in enumerate(entries(self.path) if self._piped is None else self._piped, 1):
            if last is not None and number > last:
                reading.goes_on = True
                return
            if wanted(number):
                reading.rows, reading.at = reading.rows + 1, (number, entry.share)
                with suppress(CaseError):
                    yield self._seen(self._case(number, entry))

    def _case(self, number: int, entry: Entry) -> Case:
        try:
            case, doubt = row_of(entry, training=self.training)
        except CaseError as error:
            self.reading.unreadable.append(number)
            if len(self.reading.errors) < _EXPLAINED:
                self.reading.errors[number] = str(error)
            raise
        if doubt:
            self.reading.doubts[doubt] += 1
        return case.coming_from("file", number)

    def _seen(self, case: Case) -> Case:
        if self.censor is not None:
            self.censor.see(case)
        return case
