"""`chatfuzz merge`: one report, and one corpus, of those of several shards."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from chatfuzz.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reports", nargs="*", metavar="REPORT", type=Path, help="a file that --json wrote")
    parser.add_argument(
        "--corpus",
        metavar="DIR",
        type=Path,
        action="append",
        default=[],
        help="add the copies of other runs' .chatfuzz/corpus in this folder to the project's (repeatable)",
    )
    options.add_report_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.cli.output import finish
    from chatfuzz.data.errors import ChatfuzzError
    from chatfuzz.reports.summary import counted
    from chatfuzz.reports.terminal import make_console, show
    from chatfuzz.runs.check import near
    from chatfuzz.storage.corpus import corpus_folder, import_corpora
    from chatfuzz.storage.merging import merge_reports, read_report
    from chatfuzz.storage.project import Project

    if not arguments.reports and (
        not arguments.corpus or arguments.json or arguments.junit or arguments.html
    ):
        raise ChatfuzzError("There is no report to merge. Name the files that --json wrote.")
    if arguments.corpus:
        project = Project.find()
        files = counted(import_corpora(project, arguments.corpus), "corpus file")
        show(make_console(stderr=True), f"Added {files} to {near(corpus_folder(project))}")
    if not arguments.reports:
        return 0
    # A file that two patterns match must not count twice.
    paths = {path.resolve(): path for path in arguments.reports}.values()
    report = merge_reports(map(read_report, paths))
    report.strict |= arguments.strict
    return finish(report, arguments)
