"""A long run's counts, and each finding as it comes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from chatfuzz.data.durations import clock
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.data.visible import visible
from chatfuzz.reports.exploration import outlook
from chatfuzz.reports.progress import progress
from chatfuzz.reports.summary import counted, name_of
from chatfuzz.reports.terminal import show
from chatfuzz.reports.text import STYLES, clipped


@contextmanager
def live(console: Console, seconds: float) -> Iterator[Callable[[TargetResult], None]]:
    """Yields a function to call with the cases and findings that a target has gained."""
    start = time.monotonic()
    limited = math.isfinite(seconds)
    new: set[tuple[str, str]] = set()
    cases, shown = 0, 0.0

    def update(step: TargetResult) -> None:
        nonlocal cases, shown
        elapsed, name = time.monotonic() - start, name_of(step)
        cases += step.cases
        for finding in step.findings:
            if not finding.known and (name, finding.id) not in new:
                new.add((name, finding.id))
                show(console, _announcement(elapsed, name, finding))
        if step.error:
            show(console, f"{clock(elapsed)} {name}: stopped by an error, which the report gives", "red")
        status = f"{counted(cases, 'case')}, {counted(len(new), 'new finding')}"
        if step.exploration:
            status += f"; {name}: {outlook(step.exploration)}"
        advance(elapsed - shown, status)
        shown = elapsed

    with progress(
        console,
        seconds if limited else None,
        f"of {clock(seconds)}, fuzzing" if limited and not console.is_terminal else "fuzzing",
    ) as advance:
        yield update


def _announcement(elapsed: float, name: str, finding: Finding) -> Text:
    return Text.assemble(
        f"{clock(elapsed)} {visible(name)}: ",
        (finding.severity, STYLES[finding.severity]),
        f" {visible(finding.id)}",
        "" if finding.seed is None else f", seed {finding.seed}",
        (f"  {visible(clipped(finding.message, 80))}", "dim"),
    )
