"""`chatfuzz mutate`: negative controls."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from chatfuzz.cli import complain, options

if TYPE_CHECKING:
    from chatfuzz.mutation.results import MutationResult
    from chatfuzz.runs.check import Job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help=f"{options.SOURCE_HELP}; none: the project's families"
    )
    options.add_family_option(parser)
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--sample",
        metavar="N",
        type=options.positive,
        help="mutants to try on each target (default: a minute's)",
    )
    size.add_argument("--all", action="store_true", help="try every mutant")
    parser.add_argument("--verbose", action="store_true", help="list each caught mutant with its property")
    parser.add_argument("--json", metavar="FILE", type=options.output_file, help="write everything as JSON")
    options.add_jobs_option(parser)
    options.add_source_options(parser)
    options.add_budget_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.data.versions import library_versions
    from chatfuzz.mutation.results import MutationReport, MutationResult
    from chatfuzz.mutation.trial import DEFAULT_SAMPLE, LEAST_SAMPLE
    from chatfuzz.reports.mutation import print_mutation
    from chatfuzz.reports.output import write_output
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.runs.check import Job
    from chatfuzz.runs.jobs import plan
    from chatfuzz.storage.files import encode
    from chatfuzz.storage.project import Project

    planned = plan(Project.find(), arguments.sources, arguments.family, options.overrides_of(arguments))
    sample = None if arguments.all else arguments.sample or max(DEFAULT_SAMPLE // len(planned), LEAST_SAMPLE)
    results = [
        _mutate(entry, sample, arguments)
        if isinstance(entry, Job)
        else MutationResult(source=entry.source, family=entry.family, error=entry.error)
        for entry in planned
    ]
    report = MutationReport(versions=library_versions(), targets=results)
    if len(results) == 1 and results[0].error:
        complain(results[0].error)
    else:
        print_mutation(report, make_console(stderr=arguments.json == options.STDOUT), each=arguments.verbose)
    if arguments.json:
        write_output(arguments.json, encode(report))
    return report.exit_status


def _mutate(job: Job, sample: int | None, arguments: Namespace) -> MutationResult:
    from chatfuzz.data.errors import ChatfuzzError
    from chatfuzz.engine.stream import DEFAULT_EXAMPLES
    from chatfuzz.mutation.results import MutationResult
    from chatfuzz.mutation.trial import mutate
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.runs.check import opened

    family = job.name if job.source is None else None
    if job.family:  # Its adapter and parser take no part, so no server needs to be up.
        contract = job.family.contract.model_copy(update={"adapter": None, "parser": None})
        job = replace(job, family=replace(job.family, contract=contract))
    try:
        with opened(job) as session, progress(make_console(stderr=True), 1, job.name) as advance:
            result = mutate(
                session.target,
                sample=sample,
                examples=DEFAULT_EXAMPLES if arguments.examples is None else arguments.examples,
                seed=arguments.seed,
                jobs=arguments.jobs,
                properties=session.properties,
                strategies=session.strategies,
                on_progress=lambda total: advance(1 / total),
            )
    except ChatfuzzError as error:
        result = MutationResult(source=job.name, error=str(error))
    return result.model_copy(update={"family": family})
