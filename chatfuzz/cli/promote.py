"""`chatfuzz promote`: turn saved findings into regressions."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.cli import options
from chatfuzz.data.errors import StorageError

if TYPE_CHECKING:
    from rich.console import Console

    from chatfuzz.storage.findings import Waiting


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "ids", nargs="*", metavar="ID", help="a finding's id or its start, or `all`; none: list what waits"
    )
    parser.add_argument("--all", action="store_true", help="everything that waits in a family")
    parser.add_argument(
        "--reason", metavar="TEXT", type=options.reason, help="why it is tolerated, or what fixed it"
    )
    parser.add_argument("--fixed", action="store_true", help="mark it as fixed: from now on it must pass")
    parser.add_argument("--family", metavar="NAME", help="only in this family, or into it")
    parser.add_argument(
        "--from",
        dest="downloads",
        metavar="PATH",
        type=Path,
        action="append",
        default=[],
        help="first add another run's findings: a folder of them, or a --json report (repeatable)",
    )


def run(arguments: Namespace) -> int:
    from chatfuzz.reports.summary import counted
    from chatfuzz.reports.terminal import make_console, show
    from chatfuzz.storage.findings import import_findings, promote, waiting
    from chatfuzz.storage.project import Project

    project, console = Project.find(), make_console()
    everything = arguments.all or "all" in arguments.ids
    if everything and set(arguments.ids) - {"all"}:
        raise StorageError("Give either ids or `all`. Nothing was changed.")
    if not (everything or arguments.ids) and (arguments.reason or arguments.fixed):
        raise StorageError("Name the ids to promote, or `all`. `chatfuzz promote` lists what waits.")
    if (everything or arguments.ids) and arguments.reason is None:
        raise StorageError("A promotion needs a reason. Say why with --reason TEXT.")
    if arguments.family and not (project.family_dir(arguments.family) / "family.toml").is_file():
        raise StorageError(f"{project.families_dir}: has no family {arguments.family}. Check --family.")

    if arguments.downloads:
        show(console, f"Took in {counted(len(import_findings(project, arguments.downloads)), 'finding')}.")
    if not (everything or arguments.ids):
        _list(waiting(project, arguments.family), console)
        return 0

    ids = "all" if everything else arguments.ids
    done = promote(project, ids, arguments.reason, arguments.fixed, arguments.family)
    for promotion in done:
        status = promotion.regression.status
        said = {"created": f"Promoted as {status}", "kept": f"Already {status}, and left as it is"}
        show(console, f"{said.get(promotion.action, 'Marked as fixed')}: {os.path.relpath(promotion.path)}")
    if not done:
        show(console, "Nothing waits in a family.")
    if everything and (others := sum(not entry.has_family for entry in waiting(project))):
        show(console, f"Left out: {counted(others, 'finding')} of sources that are no family.")
    return 0


def _list(entries: list[Waiting], console: Console) -> None:
    from itertools import groupby

    from chatfuzz.reports.terminal import show
    from chatfuzz.reports.text import clipped

    for family, group in groupby(entries, lambda entry: entry.family):
        show(console, family, "bold")
        for finding in (entry.finding for entry in group):
            message = clipped(" ".join(finding.message.splitlines()), 120)
            show(
                console, f"  {'returned' if finding.returned else finding.severity:<9}{finding.id}  {message}"
            )
    show(console, "\nTo keep them: chatfuzz promote ID... --reason TEXT" if entries else "Nothing waits.")
    if not all(entry.has_family for entry in entries):
        show(
            console,
            "Those under @ come from a source that is no family. Name one to take them: --family NAME",
        )
