"""`chatfuzz fix`: a verified patch."""

from __future__ import annotations

import gc
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.cli import options
from chatfuzz.data.errors import ChatfuzzError

if TYPE_CHECKING:
    from chatfuzz.repair.fixing import Repair
    from chatfuzz.runs.check import Job

_NO_TEMPLATES = (".json", ".jsonl", ".gguf", ".toml", ".py")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "exit status: 0 no error is left, 1 some are, 2 the run could not be made"
    parser.add_argument("source", metavar="SOURCE", help=options.SOURCE_HELP)
    parser.add_argument("--output", metavar="FILE", type=Path, help="write the patched template")
    parser.add_argument("--unsafe", action="store_true", help="also make fixes that change ordinary prompts")
    options.add_family_option(parser, "the contract to hold the source to")
    options.add_like_options(parser, case=True)
    options.add_source_options(parser)
    options.add_budget_options(parser)
    options.add_report_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.data.results import Report
    from chatfuzz.data.versions import library_versions
    from chatfuzz.data.visible import visible
    from chatfuzz.reports.fix import print_repair
    from chatfuzz.reports.html import write_html
    from chatfuzz.reports.junit import write_junit
    from chatfuzz.reports.output import write_json
    from chatfuzz.reports.terminal import make_console, print_report
    from chatfuzz.runs.check import Job
    from chatfuzz.runs.jobs import plan
    from chatfuzz.storage.project import Project

    options.protect_inputs(arguments)
    [job] = plan(Project.find(), [arguments.source], arguments.family, options.overrides_of(arguments))
    if not isinstance(job, Job):
        raise ChatfuzzError(job.error)
    repair = _repair(job, arguments)
    report = Report(strict=arguments.strict, versions=library_versions(), targets=[repair.result])
    outputs = {write_json: arguments.json, write_junit: arguments.junit, write_html: arguments.html}
    for write, path in outputs.items():
        if path is not None:
            write(report, path)
    if repair.result.error:
        raise ChatfuzzError(repair.result.error)
    if options.STDOUT not in outputs.values():
        patch = visible(repair.patch, keep="\n\t") if sys.stdout.isatty() else repair.patch
        sys.stdout.buffer.write(patch.encode("utf-8", "surrogateescape"))
        sys.stdout.flush()
    written = arguments.output and _write(repair, arguments.output)
    console = make_console(stderr=True)
    if arguments.verbose:
        print_report(report, console, verbose=True)
    print_repair(repair, console, written)
    if any(not finding.patch for finding in repair.result.failing(arguments.strict)):
        return 1
    return 2 if repair.result.problems else 0


def _repair(job: Job, arguments: Namespace) -> Repair:
    from chatfuzz.engine.stream import DEFAULT_EXAMPLES
    from chatfuzz.engine.usable import stopped
    from chatfuzz.loading.quiet import import_transformers
    from chatfuzz.loading.workers import Lost, map_isolated
    from chatfuzz.repair.fixing import Repair, repair
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.terminal import make_console
    from chatfuzz.runs.check import check, opened
    from chatfuzz.runs.given import Incidents

    examples = DEFAULT_EXAMPLES if arguments.examples is None else arguments.examples
    incidents = Incidents(arguments.case, keep_text=arguments.keep_text) if arguments.case else None

    def work(job: Job) -> Repair:
        result = check(job, examples=examples, seed=arguments.seed, incidents=incidents)
        if result.error:
            return Repair(result)
        with opened(job) as session:
            settings = {"unsafe": arguments.unsafe, "seed": arguments.seed, "examples": examples}
            return repair(session.target, result, session.properties, given=incidents, **settings)

    with progress(make_console(stderr=True), 1):
        import_transformers()
        gc.freeze()
        gc.set_threshold(50_000)  # Parsing and rendering make many small objects and few cycles.
        [outcome] = map_isolated(work, [job])
    if isinstance(outcome, Lost):
        raise ChatfuzzError(
            stopped(job.name, outcome, private=job.private or bool(incidents and incidents.private))
        )
    return outcome


def _write(repair: Repair, path: Path) -> Path:
    """A config is written whole, with the template in it. No other kind of file is lost to a template."""
    from chatfuzz.storage.files import write_bytes

    def is_named(file: Path | None) -> bool:
        return file is not None and path.exists() and path.samefile(file)

    own = [change for change in repair.changes if is_named(change.path)]
    own += [
        change for change in repair.changes if change.is_json and path.suffix == ".json" and not path.exists()
    ]
    if not repair.changes and any(map(is_named, repair.files)):
        return path
    if not own and (
        (path.exists() and not path.is_file())
        or any(map(is_named, repair.files))
        or path.suffix in _NO_TEMPLATES
    ):
        raise ChatfuzzError(
            f"{path}: is no place for a template. Name a .jinja file, or the file that holds it."
        )
    own += [change for change in repair.changes if not change.is_json and len(repair.templates) == 1]
    write_bytes(path.resolve(), (own[0].new if own else repair.template).encode("utf-8", "surrogateescape"))
    return path
