"""`chatfuzz merge`: one report of the reports of several shards."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from chatfuzz.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", metavar="REPORT", type=Path, help="a file that --json wrote")
    options.add_report_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.cli.output import finish
    from chatfuzz.storage.merging import merge_reports, read_report

    # A file that two patterns match must not count twice.
    paths = {path.resolve(): path for path in arguments.reports}.values()
    report = merge_reports(map(read_report, paths))
    report.strict |= arguments.strict
    return finish(report, arguments)
