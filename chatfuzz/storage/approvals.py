"""Accepting a changed lock and snapshots, with a reason for each change in `families/NAME/approvals.json`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chatfuzz.data.case import Case
from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Problem
from chatfuzz.storage import files
from chatfuzz.storage.lock import LOCK, Lock, compare, make_lock, read_lock, write_lock
from chatfuzz.storage.snapshots import SnapshotChange, snapshot_changes, store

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
    approvals: list[Approval]


@dataclass(frozen=True)
class Pending:
    """What differs from the approved state. `approve` writes exactly what was shown."""

    lock: Lock
    lock_problems: list[Problem]
    notes: list[str]
    """Differences that fail nothing. Approving brings them into the lock too."""
    snapshots: list[SnapshotChange]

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
) -> Pending:
    """Compare a family's folder with the reference. `cases` are snapshots to add if they are missing."""
    current = make_lock(reference.bundle, serving, keep_template)
    problems, notes = compare(read_lock(folder), current)
    return Pending(current, problems, notes, list(snapshot_changes(folder, reference, cases or {})))


def read_approvals(folder: Path) -> list[Approval]:
    return files.read_model(folder / RECORD, Record).approvals if (folder / RECORD).exists() else []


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
        files.write_model(folder / RECORD, Record(approvals=[*read_approvals(folder), *added]))
        store(folder, {change.problem.name: change.taken for change in pending.snapshots})
        if of_lock:
            write_lock(folder, pending.lock)
    return added
