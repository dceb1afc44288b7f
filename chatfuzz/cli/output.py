"""How a command that made a report ends."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress

from chatfuzz.cli import complain
from chatfuzz.cli.options import STDOUT
from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Report
from chatfuzz.reports.html import write_html
from chatfuzz.reports.junit import write_junit
from chatfuzz.reports.output import write_json
from chatfuzz.reports.terminal import make_console, print_report


def finish(report: Report, arguments: Namespace) -> int:
    """Write the files of `add_report_options`, print the report, and return the exit status."""
    outputs = {write_json: arguments.json, write_junit: arguments.junit, write_html: arguments.html}
    complaints = []
    for write, path in outputs.items():
        try:
            if path is not None:
                write(report, path)
        except StorageError as error:
            complaints.append(str(error))

    errors = {target.error for target in report.targets}
    if len(errors) == 1 and (only := errors.pop()) and not any(t.findings for t in report.targets):
        complaints.insert(0, only)
    else:
        # A reader that leaves early, such as `head`, does not change the verdict. Rich exits when it does.
        with suppress(BrokenPipeError, SystemExit):
            print_report(report, make_console(stderr=STDOUT in outputs.values()), verbose=arguments.verbose)
    for complaint in complaints:
        complain(complaint)
    return 2 if complaints else report.exit_status
