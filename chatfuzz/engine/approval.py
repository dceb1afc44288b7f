"""What a family would have to accept: its lock, its snapshots and the layout in its contract."""

from __future__ import annotations

import codecs
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from chatfuzz.contracts.family import FILE
from chatfuzz.contracts.schema import Layout
from chatfuzz.contracts.writing import with_new_layout
from chatfuzz.data.results import Evidence, Problem, Side
from chatfuzz.engine.check import Job, opened
from chatfuzz.engine.specimens import specimens
from chatfuzz.engine.study import with_layout
from chatfuzz.engine.vetting import vet
from chatfuzz.storage import files
from chatfuzz.storage.approvals import Approval, Pending, approve, pending_changes
from chatfuzz.storage.snapshots import snapshot_names

LAYOUT = f"{FILE} [layout]"


@dataclass(frozen=True)
class Proposal:
    folder: Path
    pending: Pending
    layout: Layout | None = None
    """The new one, if it differs."""

    def accept(self, reason: str) -> list[Approval]:
        approvals = approve(self.folder, self.pending, reason)
        if self.layout is not None:
            path = (self.folder / FILE).resolve()
            with files.exclusive(self.folder):
                old = files.read_bytes(path)
                new = with_new_layout(files.as_on_unix(old).decode(), self.layout).encode()
                mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
                files.write_bytes(path, mark + (new.replace(b"\n", b"\r\n") if b"\r\n" in old else new))
        return approvals


def propose(job: Job) -> Proposal:
    """A family that has no snapshots is offered those that `init` writes."""
    assert job.family is not None
    folder = job.family.folder
    with opened(job) as session:
        vet(session.target)
        subject = session.target.subject
        cases = None if snapshot_names(folder) else specimens(subject)
        contract = subject.contract
        keep = contract.source is None or contract.source.keep_template
        pending = pending_changes(folder, subject.reference, contract.serving, cases, keep_template=keep)
        old = subject.contract.layout
        # A layout that comes through `extends` is another model's, and stands until this template changes.
        own = "layout" in tomllib.loads(files.as_on_unix(files.read_bytes(folder / FILE)).decode())
        edited = any(problem.name.startswith("template ") for problem in pending.lock_problems)
        if not (old.seams or old.examples) or not (own or edited):
            return Proposal(folder, pending)
        new = with_layout(subject).layout
    if new == old:
        return Proposal(folder, pending)
    evidence = Evidence(
        actual=Side(label="now", text=with_new_layout("", new)),
        expected=Side(label="approved", text=with_new_layout("", old)),
    )
    change = Problem(kind="lock", name=LAYOUT, message="The template's wording changed.", evidence=evidence)
    return Proposal(folder, replace(pending, lock_problems=[*pending.lock_problems, change]), new)
