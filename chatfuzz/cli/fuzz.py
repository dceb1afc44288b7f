"""`chatfuzz fuzz`: the long run."""

from __future__ import annotations

import math
import os
import re
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from chatfuzz.cli import options
from chatfuzz.data.durations import duration

_DEFAULT_TIME = "10m"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help=f"{options.SOURCE_HELP}; none: the project's families"
    )
    options.add_family_option(parser)
    options.add_like_options(parser)
    options.add_jobs_option(parser)
    group = parser.add_argument_group("budget")
    group.add_argument(
        "--time",
        metavar="DURATION",
        type=duration,
        help=f"for all targets together: 90s, 8h, 1h30m (default: {_DEFAULT_TIME}, or none with --examples)",
    )
    group.add_argument(
        "--examples", metavar="N", type=options.count, help="end a target after about N generated cases"
    )
    group.add_argument("--seed", metavar="N", type=int, help="the first round's seed (default: a fresh one)")
    group.add_argument(
        "--shard",
        metavar="I/N",
        type=shard,
        default=(1, 1),
        help="take every Nth seed and leg of the tour, from the Ith: N runs with one --seed share none",
    )
    options.add_source_options(parser)
    options.add_serving_options(parser)
    options.add_report_options(parser)


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"{text!r} is not a shard; of four shards, the first is 1/4 and the last 4/4")
    return int(match[1]), int(match[2])


def run(arguments: Namespace) -> int:
    from chatfuzz.cli.output import finish
    from chatfuzz.data.results import Report
    from chatfuzz.data.versions import library_versions
    from chatfuzz.reports.live import live
    from chatfuzz.reports.terminal import make_console, show
    from chatfuzz.runs.check import Job
    from chatfuzz.runs.fuzz import Budget, Campaign, fresh_seed
    from chatfuzz.runs.jobs import plan
    from chatfuzz.storage.project import Project

    options.protect_inputs(arguments)
    planned = plan(Project.find(), arguments.sources, arguments.family, options.overrides_of(arguments))
    seconds = arguments.time
    if seconds is None:
        seconds = duration(_DEFAULT_TIME) if arguments.examples is None else math.inf
    number, shards = arguments.shard
    seed = (fresh_seed() if arguments.seed is None else arguments.seed) + number - 1
    jobs = [job for job in planned if isinstance(job, Job)]
    campaign = Campaign(jobs, Budget(seconds, arguments.examples, seed, shards, number - 1), arguments.jobs)
    # Read now: in a night, a library may be upgraded under the running process.
    report = Report(strict=arguments.strict, versions=library_versions())

    console = make_console(stderr=True)
    with _interrupted_once():
        try:
            show(console, f"Fuzzing from the seed {seed}. Findings are saved as they come; Ctrl-C reports.")
            with live(console, seconds) as update:
                campaign.run(update)
        except KeyboardInterrupt:
            show(console, "Interrupted. This is what was found until now.")
        fuzzed = iter(campaign.results())
        report.targets = [next(fuzzed) if isinstance(entry, Job) else entry for entry in planned]
        return finish(report, arguments)


@contextmanager
def _interrupted_once() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C. A wrapper may send a signal twice, which must not cost the report."""
    parent, interrupted = os.getpid(), False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        # Workers inherit this handler, and are stopped by their parent.
        if os.getpid() == parent and not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
