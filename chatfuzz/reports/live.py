"""A long run's progress: a bar on a terminal, and plain lines in a pipe."""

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
from chatfuzz.reports.summary import counted, name_of
from chatfuzz.reports.terminal import progress, show
from chatfuzz.reports.text import STYLES, clipped

_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 60.0


@contextmanager
def live(console: Console, seconds: float) -> Iterator[Callable[[TargetResult], None]]:
    """Yields a function to call with the cases and findings that a target has gained."""
    start = time.monotonic()
    limited = math.isfinite(seconds)
    new: set[tuple[str, str]] = set()
    cases, shown, due = 0, 0.0, 0.0

    def update(step: TargetResult) -> None:
        nonlocal cases, shown, due
        elapsed, name = time.monotonic() - start, name_of(step)
        cases += step.cases
        for finding in step.findings:
            if not finding.known and (name, finding.id) not in new:
                new.add((name, finding.id))
                show(console, _announcement(elapsed, name, finding))
        if step.error:
            show(console, f"{clock(elapsed)} {name}: stopped by an error, which the report gives", "red")
        status = f"{counted(cases, 'case')}, {counted(len(new), 'new finding')}"
        advance(elapsed - shown, status)
        shown = elapsed
        if not console.is_terminal and elapsed >= due:
            # Often at first, and then seldom enough for a night's log to stay short.
            due = elapsed + min(max(elapsed, _FIRST_PAUSE), _LONGEST_PAUSE)
            total = f" of {clock(seconds)}" if limited else ""
            show(console, f"{clock(elapsed)}{total}: {status}; now on {name}")

    with progress(console, seconds if limited else None, "fuzzing") as advance:
        yield update


def _announcement(elapsed: float, name: str, finding: Finding) -> Text:
    return Text.assemble(
        f"{clock(elapsed)} {visible(name)}: ",
        (finding.severity, STYLES[finding.severity]),
        f" {visible(finding.id)}",
        "" if finding.seed is None else f", seed {finding.seed}",
        (f"  {visible(clipped(finding.message, 80))}", "dim"),
    )
