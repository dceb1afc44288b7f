"""`chatfuzz check`: the bounded run."""

from __future__ import annotations

import gc
from argparse import ArgumentParser, Namespace
from itertools import count

from chatfuzz.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help=f"{options.SOURCE_HELP}; none: the project's families"
    )
    options.add_family_option(parser)
    options.add_like_options(parser, case=True)
    parser.add_argument(
        "--max-length", metavar="N", type=options.positive, help="with --case: the trainer cuts at N tokens"
    )
    options.add_jobs_option(parser)
    options.add_source_options(parser)
    options.add_serving_options(parser)
    options.add_budget_options(parser)
    options.add_report_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.cli.output import finish
    from chatfuzz.data.errors import ChatfuzzError
    from chatfuzz.data.results import Report, TargetResult
    from chatfuzz.data.versions import library_versions
    from chatfuzz.loading.quiet import import_transformers
    from chatfuzz.loading.workers import map_isolated
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.runs.check import Job, check, result_of
    from chatfuzz.runs.extensions import load_extensions
    from chatfuzz.runs.given import Incidents
    from chatfuzz.runs.jobs import plan
    from chatfuzz.storage.project import Project

    options.protect_inputs(arguments)
    if arguments.max_length and not arguments.case:
        raise ChatfuzzError("--max-length is for the rows of a file. Name it with --case.")
    planned = plan(Project.find(), arguments.sources, arguments.family, options.overrides_of(arguments))
    jobs = [job for job in planned if isinstance(job, Job)]
    done = count(1)

    def work(job: Job) -> TargetResult:
        return check(job, examples=arguments.examples, seed=arguments.seed, incidents=incidents)

    with progress(make_console(stderr=True), len(jobs)) as advance:
        try:
            incidents = arguments.case and Incidents(
                arguments.case,
                keep_text=arguments.keep_text,
                max_length=arguments.max_length,
                jobs=max(1, arguments.jobs // max(1, len(jobs))),
            )
            for project in dict.fromkeys(job.project for job in jobs):
                load_extensions(project)
        except ChatfuzzError as error:
            results = [job.failure(str(error)) for job in jobs]
        else:
            import_transformers()
            # Workers share these pages for as long as no collection touches them.
            gc.freeze()
            # Parsing and rendering make many small objects and few cycles.
            gc.set_threshold(50_000)
            outcomes = map_isolated(
                work, jobs, arguments.jobs, lambda *_: advance(status=f"{next(done)} of {len(jobs)} done")
            )
            private = bool(incidents and incidents.private)
            results = [result_of(*pair, private=private) for pair in zip(jobs, outcomes, strict=True)]
    checked = iter(results)
    targets = [next(checked) if isinstance(entry, Job) else entry for entry in planned]
    return finish(Report(strict=arguments.strict, versions=library_versions(), targets=targets), arguments)
