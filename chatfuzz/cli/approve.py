"""`chatfuzz approve`: accept a changed lock and snapshots."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.cli import complain, options
from chatfuzz.data.errors import ChatfuzzError

if TYPE_CHECKING:
    from rich.console import Console

    from chatfuzz.data.case import Case
    from chatfuzz.runs.check import Job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reason", metavar="TEXT", type=options.reason, help="why; without it the changes are only shown"
    )
    parser.add_argument(
        "--snapshot",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="add these requests as snapshots, text and all, through the adapter too (repeatable)",
    )
    options.add_family_option(parser, "only this family (repeatable)")
    options.add_source_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.baseline.approve import requests_in
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.runs.check import Job
    from chatfuzz.runs.jobs import plan
    from chatfuzz.storage.project import Project

    status, console = 0, make_console()
    own: dict[str, Case] = {}
    for path in arguments.snapshot:
        requests = requests_in(path)
        if taken := own.keys() & requests.keys():
            raise ChatfuzzError(f"{path}: another file gives the snapshot {min(taken)} too. Rename one.")
        own |= requests
    for entry in plan(Project.find(), [], arguments.family, options.overrides_of(arguments)):
        try:
            if not isinstance(entry, Job):
                raise ChatfuzzError(entry.error)
            _approve(entry, arguments.reason, own, console)
        except ChatfuzzError as error:
            complain(str(error))
            status = 2
    return status


def _approve(job: Job, reason: str | None, own: dict[str, Case], console: Console) -> None:
    from chatfuzz.baseline.approvals import RECORD, Pending
    from chatfuzz.baseline.approve import accept, propose
    from chatfuzz.engine.usable import isolated
    from chatfuzz.reports.diff import diff_text
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.summary import counted
    from chatfuzz.reports.terminal import make_console, show
    from chatfuzz.runs.check import near, opened

    family = job.family
    assert family is not None

    def proposal() -> Pending:
        with opened(job) as session:
            return propose(family, session.target, own)

    with progress(make_console(stderr=True), None, "comparing"):
        pending = isolated(job.name, proposal)
    if not pending:
        show(console, f"{job.name}: nothing has changed.")
        return
    show(console, job.name, "bold underline")
    for problem in pending.problems:
        show(console, diff_text(problem))
        show(console)
    for note in pending.notes:
        show(console, note)
    if reason is None:
        raise ChatfuzzError(
            f"{job.name}: nothing was approved. Say why the changes are right with --reason TEXT."
        )
    changes = counted(len(accept(job.project, family, pending, reason)), "change")
    show(console, f"Approved {changes}. The reason is in {near(family.folder / RECORD)}.", "bold green")
