"""`chatfuzz init`: a family, in a project that runs."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from chatfuzz.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=options.SOURCE_HELP)
    parser.add_argument("--name", required=True, help="the family's name, and that of its folder")
    parser.add_argument("--dir", type=Path, help="the project's folder (default: the current project)")
    parser.add_argument(
        "--accept",
        metavar="REASON",
        type=options.reason,
        help="fuzz far past the gate's budget, and promote all that is found as open",
    )
    parser.add_argument("--family", metavar="BASE", help="extend this contract instead of inferring one")
    parser.add_argument(
        "--workflows", action="store_true", help="add GitHub workflows: the gate, and a nightly run"
    )
    options.add_like_options(parser)
    options.add_source_options(parser)
    options.add_serving_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.baseline.init import make_family
    from chatfuzz.contracts.family import FILE, load_family
    from chatfuzz.engine.target import Overrides
    from chatfuzz.engine.usable import isolated
    from chatfuzz.loading.likefile import read_samples
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.summary import command, counted
    from chatfuzz.reports.terminal import make_console, print_target, show
    from chatfuzz.runs.accept import accept_all
    from chatfuzz.runs.check import Job, near
    from chatfuzz.storage.project import Project
    from chatfuzz.storage.scaffold import write_scaffold

    project = Project(arguments.dir.resolve()) if arguments.dir else Project.find()
    folder, overrides = project.family_dir(arguments.name), options.overrides_of(arguments)
    base = load_family(arguments.family, project.families_dir) if arguments.family else None
    console, status = make_console(), make_console(stderr=True)
    if overrides.like is not None:
        read_samples(Path(overrides.like))  # A malformed file is refused before anything is written.
    with progress(status, None, "writing the contract"):
        made = isolated(
            arguments.source, lambda: make_family(project, arguments.name, arguments.source, base, overrides)
        )
    scaffold = write_scaffold(project.root, arguments.workflows)

    show(
        console, f"Wrote {near(folder / FILE)}" + (f", which extends {made.extends}" if made.extends else "")
    )
    show(console, f"Wrote its lock and {counted(len(made.snapshots), 'snapshot')}")
    for path in scaffold:
        show(console, f"Wrote {near(path)}")
    for note in made.notes:
        show(console, f"To review: {note}", "yellow")

    if arguments.accept:
        # The family now names its own source, but code of the model's runs only where the flag is given.
        trust = Overrides(trust_remote_code=overrides.trust_remote_code, keep_text=overrides.keep_text)
        with progress(status, None, "fuzzing"):
            runs = list(accept_all(Job(project, None, load_family(folder), trust), arguments.accept))
        new = [finding for run in runs for finding in run.findings if not finding.known]
        cases = counted(sum(run.cases for run in runs), "case")
        show(console, f"Accepted {counted(len(new), 'finding')} as open, after {cases}")
        for finding in new:
            show(console, f"  {finding.severity:<8}{finding.id}  {' '.join(finding.message.split())}")
        if runs[-1].failed():
            print_target(runs[-1], console)
            return 1 if runs[-1].has_faults() else 2

    there = "" if project.root == Path.cwd() else f"{command(['cd', near(project.root)])} && "
    show(console, f"\nReview the contract, then run: {there}pytest properties/ regressions/", "bold")
    return 0
