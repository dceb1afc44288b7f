"""Accepting a changed lock and snapshots, with a reason for each change in `families/NAME/approvals.json`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chatfuzz.baseline.lock import LOCK, Lock, compare, make_lock, read_lock, write_lock
from chatfuzz.baseline.samples import Samples, write_samples
from chatfuzz.baseline.snapshots import SnapshotChange, snapshot_changes, store
from chatfuzz.data.case import Case
from chatfuzz.data.errors import StorageError
from chatfuzz.data.migrations import newest
from chatfuzz.data.results import Problem
from chatfuzz.data.serving import Adapter
from chatfuzz.storage import files

if TYPE_CHECKING:
    from chatfuzz.loading.reference import Reference

RECORD = "approvals.json"


class Approval(files.Strict):
    time: str
    kind: str
    name: str
    change: str
    reason: str
    sha256: str | None
    """Of the lock or the snapshot's record, as it was written."""


class Record(files.Stored):
    kind_of_file = "approvals"
    format: int = newest("approvals")
    own_wording: bool = False
    """The family extends another model, and is no longer held to that one's wording."""
    approvals: list[Approval]


@dataclass(frozen=True)
class Pending:
    """What differs from the approved state. `approve` writes exactly what was shown."""

    lock: Lock
    lock_problems: list[Problem]
    notes: list[str]
    """Differences that fail nothing. Approving brings them into the lock too."""
    snapshots: list[SnapshotChange]
    samples: Samples | None = None
    """New ones, which go with the lock."""
    own_wording: bool = False

    @property
    def problems(self) -> list[Problem]:
        return [*self.lock_problems, *(change.problem for change in self.snapshots)]

    def __bool__(self) -> bool:
        return bool(self.problems or self.notes)


def pending_changes(
    folder: Path,
    reference: Reference,
    serving: Mapping[str, Any],
    cases: Mapping[str, Case] | None = None,
    *,
    keep_template: bool = True,
    adapter: Adapter | None = None,
) -> Pending:
    """Compare a family's folder with the reference. `cases` are snapshots to add or to replace."""
    current = make_lock(reference.bundle, serving, keep_template)
    problems, notes = compare(read_lock(folder), current)
    return Pending(current, problems, notes, list(snapshot_changes(folder, reference, cases or {}, adapter)))


def read_record(folder: Path) -> Record:
    return files.read_model(folder / RECORD, Record) if (folder / RECORD).exists() else Record(approvals=[])


def approve(folder: Path, pending: Pending, reason: str) -> list[Approval]:
    """Write the pending changes, and return what was added to the record."""
    if not reason.strip():
        raise StorageError("An approval needs a reason. Say why with --reason TEXT.")
    time = datetime.now(UTC).isoformat(timespec="seconds")

    def entry(problem: Problem, written: files.Stored | None) -> Approval:
        digest = None if written is None else files.sha256(files.encode(written))
        return Approval(
            time=time,
            kind=problem.kind,
            name=problem.name,
            change=problem.message,
            reason=reason,
            sha256=digest,
        )

    of_lock = [
        *pending.lock_problems,
        *(Problem(kind="lock", name=LOCK, message=note) for note in pending.notes),
    ]
    added = [entry(problem, pending.lock) for problem in of_lock]
    added += [
        entry(change.problem, change.taken.snapshot if change.taken else None) for change in pending.snapshots
    ]
    if not added:
        return []
    with files.exclusive(folder):
        # The reasons go first: a kill can leave a change still pending, but never one without its reason.
        old = read_record(folder)
        record = Record(
            own_wording=old.own_wording or pending.own_wording, approvals=[*old.approvals, *added]
        )
        files.write_model(folder / RECORD, record)
        store(folder, {change.problem.name: change.taken for change in pending.snapshots})
        if pending.samples is not None:
            write_samples(folder, pending.samples)
        if of_lock:
            write_lock(folder, pending.lock)
    return added
