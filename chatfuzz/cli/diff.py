"""`chatfuzz diff`: what an upgrade or a migration changes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from chatfuzz.cli import complain, options

if TYPE_CHECKING:
    from chatfuzz.diffing.diff import DiffResult


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help=f"{options.SOURCE_HELP}; or an adapter's SPEC")
    parser.add_argument(
        "new", metavar="NEW", nargs="?", help="likewise; OLD again if a side's option tells them apart"
    )
    options.add_family_option(parser, "the contract to draw cases from and to hold both sides to")
    options.add_like_options(parser, case=True)
    group = parser.add_argument_group("sides")
    for side in ("old", "new"):
        group.add_argument(
            f"--{side}-python", metavar="PYTHON", help=f"render {side.upper()} with this interpreter"
        )
        group.add_argument(
            f"--{side}-adapter", metavar="SPEC", help=f"serve {side.upper()} through this adapter"
        )
    options.add_source_options(parser)
    options.add_budget_options(parser)
    options.add_report_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.data.versions import library_versions
    from chatfuzz.reports.differences import DiffReport, print_differences
    from chatfuzz.reports.html import write_html
    from chatfuzz.reports.junit import write_junit
    from chatfuzz.reports.output import write_json
    from chatfuzz.reports.terminal import make_console

    options.protect_inputs(arguments)
    result = _compare(arguments)
    report = DiffReport(strict=arguments.strict, versions=library_versions(), targets=[result])
    noted = report.with_findings_as_notes()
    outputs = (arguments.json, arguments.junit, arguments.html)
    if result.error:
        complain(result.error)
    else:
        # A reader that leaves early, such as `head`, does not change the verdict.
        with suppress(BrokenPipeError, SystemExit):
            console = make_console(stderr=options.STDOUT in outputs)
            print_differences(result, console, make_console(stderr=True), arguments.verbose)
    for write, written, path in zip(
        (write_json, write_junit, write_html), (report, noted, noted), outputs, strict=True
    ):
        if path is not None:
            write(written, path)
    return report.exit_status


def _compare(arguments: Namespace) -> DiffResult:
    from chatfuzz.contracts.family import load_family
    from chatfuzz.data.errors import ChatfuzzError
    from chatfuzz.diffing.diff import DiffResult, diff
    from chatfuzz.diffing.like import diff_like
    from chatfuzz.diffing.sides import Spec, open_sides
    from chatfuzz.loading.workers import Lost, map_isolated
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.runs.check import Job, result_of
    from chatfuzz.runs.extensions import load_extensions
    from chatfuzz.runs.given import Incidents, reported
    from chatfuzz.storage.project import Project

    old = Spec.of(arguments.old, arguments.old_adapter, arguments.old_python)
    new = Spec.of(arguments.new or arguments.old, arguments.new_adapter, arguments.new_python)
    if arguments.new is None and old == new:
        raise ChatfuzzError("There is only one side. Give NEW, or an option such as --new-python.")
    if len(set(arguments.family)) > 1:
        raise ChatfuzzError("Both sides are held to one contract. Give --family once.")
    project, name = Project.find(), f"{old.label} -> {new.label}"
    incidents = arguments.case and Incidents(arguments.case, keep_text=arguments.keep_text)
    family = load_family(arguments.family[0], project.families_dir) if arguments.family else None
    job = Job(project, name, family, options.overrides_of(arguments))
    like = None if incidents else job.like()

    def work() -> DiffResult:
        with open_sides(old, new, family, job.overrides) as sides:
            compare = partial(diff, incidents=incidents) if like is None else partial(diff_like, like)
            properties = load_extensions(project).properties
            return compare(*sides, examples=arguments.examples, seed=arguments.seed, properties=properties)

    def failure(error: str) -> DiffResult:
        return DiffResult(source=name, error=error)

    with progress(make_console(stderr=True), None, "comparing"):
        [outcome] = map_isolated(lambda _: reported(incidents or like, work, failure), [None])
    if isinstance(outcome, Lost):
        lost = result_of(job, outcome, private=bool(incidents and incidents.private))
        return DiffResult(source=name, error=lost.error or f"{name}: a template {outcome.message}.")
    return outcome.model_copy(update={"source": name})
