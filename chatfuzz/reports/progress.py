"""Progress of any run: a bar on a terminal, and plain lines in a pipe once it takes a while."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from chatfuzz.data.durations import clock
from chatfuzz.data.visible import visible
from chatfuzz.loading.workers import watcher
from chatfuzz.reports.terminal import show

_FIRST_PAUSE = 5.0
_LONGEST_PAUSE = 30.0


@contextmanager
def progress(
    console: Console, total: float | None, description: str = "checking"
) -> Iterator[Callable[..., None]]:
    """Yields `advance(steps=1, status=None)`. What the workers are doing is shown without being asked."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    start, due, own = time.monotonic(), _FIRST_PAUSE, ""

    def safe(text: str) -> str:
        return visible(text).encode(console.encoding, "backslashreplace").decode(console.encoding)

    def advance(steps: float = 1, status: str | None = None) -> None:
        nonlocal own
        own = own if status is None else status
        bar.advance(task, steps)
        watch([])

    def watch(doing: list[str]) -> None:
        nonlocal due
        status, elapsed = "; ".join(filter(None, [own, *doing[:2]])), time.monotonic() - start
        bar.update(task, status=safe(status))
        if not console.is_terminal and elapsed >= due:
            # Often at first, and then seldom enough for a night's log to stay short.
            due = elapsed + min(max(elapsed / 4, _FIRST_PAUSE), _LONGEST_PAUSE)
            show(console, f"{clock(elapsed)} {description}{': ' if status else ''}{status}")

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", style="dim", markup=False),
    )
    # Redirecting would move what the caller prints on stdout to this console, which is usually stderr.
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(safe(description), total=total, status="")
        before = watcher.set(watch)
        try:
            yield advance
        finally:
            watcher.reset(before)
