"""`chatfuzz approve`: accept a changed lock, snapshots and layout."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

from chatfuzz.cli import complain, options
from chatfuzz.data.errors import ChatfuzzError

if TYPE_CHECKING:
    from rich.console import Console

    from chatfuzz.engine.check import Job

_LAYOUT_LINES = 30


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reason", metavar="TEXT", type=options.reason, help="why; without it the changes are only shown"
    )
    options.add_family_option(parser, "only this family (repeatable)")
    options.add_source_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.engine.check import Job
    from chatfuzz.engine.jobs import plan
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.storage.project import Project

    status, console = 0, make_console()
    for entry in plan(Project.find(), [], arguments.family, options.overrides_of(arguments)):
        try:
            if not isinstance(entry, Job):
                raise ChatfuzzError(entry.error)
            _approve(entry, arguments.reason, console)
        except ChatfuzzError as error:
            complain(str(error))
            status = 2
    return status


def _approve(job: Job, reason: str | None, console: Console) -> None:
    from chatfuzz.engine.approval import LAYOUT, propose
    from chatfuzz.engine.check import near
    from chatfuzz.engine.vetting import isolated
    from chatfuzz.reports.diff import diff_text
    from chatfuzz.reports.summary import counted
    from chatfuzz.reports.terminal import show
    from chatfuzz.storage.approvals import RECORD

    proposal = isolated(job.name, partial(propose, job))
    if not proposal.pending:
        show(console, f"{job.name}: nothing has changed.")
        return
    show(console, job.name, "bold underline")
    for problem in proposal.pending.problems:
        lines = list(diff_text(problem).split())
        # The layout repeats, place by place, what the template's diff has shown.
        shown = lines[:_LAYOUT_LINES] if problem.name == LAYOUT else lines
        for line in shown:
            show(console, line)
        if len(shown) < len(lines):
            show(console, f"  ... {counted(len(lines) - len(shown), 'more line')}", "dim")
        show(console)
    for note in proposal.pending.notes:
        show(console, note)
    if reason is None:
        raise ChatfuzzError(
            f"{job.name}: nothing was approved. Say why the changes are right with --reason TEXT."
        )
    changes = counted(len(proposal.accept(reason)), "change")
    show(console, f"Approved {changes}. The reason is in {near(proposal.folder / RECORD)}.", "bold green")
