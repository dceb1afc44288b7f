"""For commands that need a working template: one that has none is refused instead of reported on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from chatfuzz.data.build import conversation
from chatfuzz.data.errors import ChatfuzzError, SourceError
from chatfuzz.engine.run import Run
from chatfuzz.engine.target import Target
from chatfuzz.loading.workers import Lost, map_isolated
from chatfuzz.properties.rendering import is_chat_template, template_renders

T = TypeVar("T")

_OUTLINES = ("user", "system user", "user assistant user", "tools user call result")


def require_usable(target: Target) -> None:
    """Raises SourceError if the template does not compile, runs away or is no chat template."""
    run = Run(target, [is_chat_template, template_renders])
    cases = [conversation(outline, ids=target.subject.contract.tools.call_id) for outline in _OUTLINES]
    run.feed_all(cases)
    findings = list(run.collector.findings.values())
    if run.stopped or not any(isinstance(target.subject.render(c).canonical.outcome, str) for c in cases):
        cause = findings[-1].message if findings else "The template refuses every ordinary conversation."
        raise SourceError(
            f"{target.source}: {cause}\nNothing was written. Mend it, or give another with --template."
        )


def isolated(name: str, work: Callable[[], T]) -> T:
    """Run a template's work in a process of its own, so that it cannot hang or exhaust this one."""

    def attempt(_: None) -> T | ChatfuzzError:
        try:
            return work()
        except ChatfuzzError as error:
            return error

    [outcome] = map_isolated(attempt, [None])
    if isinstance(outcome, ChatfuzzError):
        raise outcome
    if isinstance(outcome, Lost):
        if outcome.kind in ("stuck", "memory"):
            raise SourceError(
                f"{name}: The template runs away and was stopped: it {outcome.message}. Mend it."
            )
        raise ChatfuzzError(stopped(name, outcome))
    return outcome


def stopped(name: str, lost: Lost, *, private: bool = False) -> str:
    """Why a worker gave no result. An exception's own words may quote a `private` case."""
    cause = lost.message.rstrip(".")
    if lost.kind == "raised":
        places = [line.strip() for line in lost.traceback.splitlines() if line.startswith('  File "')]
        cause = f"{cause.partition(':')[0]} (--keep-text shows its message)" if private else cause
        cause += "".join(f" at {place}" for place in places[-1:])
    return f"{name}: the run stopped: {cause}."
