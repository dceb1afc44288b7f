"""What differs from a family's baseline: the gate fails on it, and `approve` accepts it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from chatfuzz.baseline.approvals import Approval, Pending, approve, pending_changes
from chatfuzz.baseline.first_snapshots import first_snapshots
from chatfuzz.baseline.lock import read_lock
from chatfuzz.baseline.samples import sample_problems, take_samples
from chatfuzz.baseline.snapshots import FOLDER, SERVED, snapshot_names
from chatfuzz.baseline.wording import wording_of
from chatfuzz.contracts.family import Family
from chatfuzz.data.case import Case
from chatfuzz.data.results import Problem, Side
from chatfuzz.engine.target import Target
from chatfuzz.engine.usable import require_usable
from chatfuzz.loading.casefile import read_cases
from chatfuzz.properties.layout import layout_as_declared
from chatfuzz.rendering.evidence import evidence_of
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage.findings import discard, waiting
from chatfuzz.storage.project import Project, check_name


def changes(family: Family, subject: Subject, new_snapshots: Mapping[str, Case] | None = None) -> Pending:
    folder, contract = family.folder, subject.contract
    keep = contract.source is None or contract.source.keep_template
    pending = pending_changes(
        folder,
        subject.reference,
        contract.serving,
        new_snapshots,
        keep_template=keep,
        adapter=subject.adapter,
    )
    lock, problems, notes = read_lock(folder), list(pending.lock_problems), list(pending.notes)
    if lock is not None and not any(p.name.startswith("template ") or p.name in lock.files for p in problems):
        problems += sample_problems(folder, lock, subject)
        if lock.samples is None:
            notes.append("The lock has no sample prompts yet. `chatfuzz approve --reason TEXT` records them.")
    if lock is not None and not snapshot_names(folder) and not new_snapshots:
        message = "The family has no snapshots. Restore them from version control; approving takes new ones."
        problems.append(Problem(kind="snapshot", name=FOLDER, message=message))
    return replace(pending, lock_problems=problems, notes=notes)


def requests_in(path: Path) -> dict[str, Case]:
    """A user's own requests by the names of their snapshots, which are the file's."""
    cases = list(read_cases(path))
    name = check_name(path.stem.removesuffix(SERVED), "snapshot name")
    return {name if len(cases) == 1 else f"{name}-{n}": case for n, case in enumerate(cases, 1)}


def propose(family: Family, target: Target, own: Mapping[str, Case] | None = None) -> Pending:
    """All that `approve` would write. A family that has no snapshots is offered those that `init` writes."""
    require_usable(target)
    subject = target.subject
    cases = ({} if snapshot_names(family.folder) else first_snapshots(subject)) | dict(own or {})
    if own and subject.adapter is not None:
        cases |= {name + SERVED: case for name, case in own.items()}
    pending = changes(family, subject, cases)
    owner, approved = wording_of(family), subject.approved
    if owner is not None and owner is not family and approved is not None:
        now, base = (
            Side(label=label, text=s.bundle.templates["default"])
            for label, s in (("now", subject), (owner.name, approved))
        )
        message = f"Its own wording takes the place of that of {owner.name}."
        change = Problem(kind="lock", name="wording", message=message, evidence=evidence_of(now, base))
        pending = replace(pending, lock_problems=[*pending.lock_problems, change], own_wording=True)
    if not (pending.lock_problems or pending.notes):
        return pending
    samples = take_samples(subject)
    return replace(
        pending, lock=pending.lock.model_copy(update={"samples": len(samples.samples)}), samples=samples
    )


def accept(project: Project, family: Family, pending: Pending, reason: str) -> list[Approval]:
    """What was found against the wording that is now replaced no longer waits for a decision."""
    approvals = approve(family.folder, pending, reason)
    for entry in waiting(project, family.name):
        if entry.finding.property == layout_as_declared.name:
            discard(project, family.name, entry.finding.id)
    return approvals
