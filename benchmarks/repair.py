"""Places must name the faulty line, and patches must mend templates without harming a request."""

from __future__ import annotations

import gc
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import chatfuzz
from benchmarks.harm import harmed
from benchmarks.measure import Options, Row, share, timed
from benchmarks.split import part
from chatfuzz.data.results import Finding
from chatfuzz.engine.run import run
from chatfuzz.engine.target import open_target, target_of
from chatfuzz.mutation.mutants import TemplateMutant, mutants_of

_LEAST_LINES = 10
"""In a shorter template, three places would name the line by chance."""
_EXAMPLES = 150


class Placed(NamedTuple):
    about: str
    among: bool
    first: bool


class _Caught(Exception):
    pass


def places(options: Options) -> Iterator[Row]:
    paths = [
        p for p in part(options.set) if options.only in p.stem and p.read_text().count("\n") >= _LEAST_LINES
    ]
    results = options.map(partial(_placed, options), paths[: options.templates or 24])
    trials = [trial for result, _ in results for trial in result]
    yield share(
        "the edited line is among the places of the first new finding", (t.among for t in trials), 0.9
    )
    yield share("  and is the first of them", (t.first for t in trials))
    yield Row(
        "a run with findings, with places / without", f"{statistics.median(r for _, r in results):.2f}x"
    )
    if options.details:
        yield from (Row("missed", trial.about) for trial in trials if not trial.among)


def _placed(options: Options, path: Path) -> tuple[list[Placed], float]:
    """Each mutant is checked as a bare file is: with no contract and no approved template."""
    gc.set_threshold(50_000)
    bundle = open_target(str(path)).subject.bundle
    run(target_of(bundle), examples=_EXAMPLES)  # What is made once a process is no cost of either run.
    plain, result = timed(lambda: run(target_of(bundle)))
    ratio = timed(lambda: run(replace(target_of(bundle), explained=True)))[0] / plain
    known = {(f.property, f.field, f.damage) for f in result.findings}
    trials = []
    mutants = [m for m in mutants_of(bundle, options.set, len(path.stem)) if isinstance(m, TemplateMutant)]
    for mutant in mutants[: options.mutants]:
        new: list[Finding] = []

        def found(finding: Finding, new: list[Finding] = new) -> None:
            if (
                finding.property,
                finding.field,
                finding.damage,
            ) not in known and finding.damage != "not_chat":
                new.append(finding)
                if finding.severity == "error":
                    raise _Caught

        with suppress(_Caught):
            target = replace(target_of(mutant.bundle(bundle)), explained=True)
            run(target, examples=_EXAMPLES, seed=options.seed, on_finding=found, coverage=False)
        if new:
            start, finding = (
                mutant.sites.line(mutant.edit.span.start),
                min(new, key=lambda f: f.severity != "error"),
            )
            hits = [start <= place.line <= start + mutant.edit.text.count("\n") for place in finding.places]
            about = (
                f"{path.stem}:{start} {mutant.operator} {finding.property} {[p.line for p in finding.places]}"
            )
            trials.append(Placed(about, any(hits), any(hits[:1])))
    return trials, ratio


class Fixed(NamedTuple):
    name: str
    seconds: float
    errors: int
    left: list[str]
    new: list[str]
    harm: str | None
    drops_reasoning: bool


def fixes(options: Options) -> Iterator[Row]:
    paths = [path for path in part(options.set) if options.only in path.stem][: options.templates or 90]
    results = [result for result in options.map(partial(_fixed, options), paths) if result is not None]
    yield Row("templates with errors", f"{len(results)} of {len(paths)}")
    yield share("left with none by fix --unsafe", (not result.left for result in results), 0.7)
    errors = sum(result.errors for result in results)
    yield Row("errors before and after", f"{errors}, {sum(len(result.left) for result in results)}")
    harmful, worse = [r for r in results if r.harm], [r for r in results if r.new]
    yield Row("patches that make a request fail or lose text", str(len(harmful)), "none", not harmful)
    yield Row(
        "  and that drop reasoning for parts or null, as for strings",
        str(sum(r.drops_reasoning for r in results)),
    )
    yield Row("patches after which check has a new finding", str(len(worse)))
    median = statistics.median(result.seconds for result in results)
    yield Row("CPU seconds of a fix, median", f"{median:.1f}", "15 or less", median <= 15)
    yield Row("  and at most", f"{max(result.seconds for result in results):.1f}")
    if options.details:
        yield from (
            Row(r.name, f"{r.left} {r.new} {r.harm or ''}") for r in results if r.left or r.new or r.harm
        )


def _fixed(options: Options, path: Path) -> Fixed | None:
    """The patched template is checked afresh, from a file."""
    gc.set_threshold(50_000)
    if not run(target_of(open_target(str(path)).subject.bundle), seed=options.seed, coverage=False).failing():
        return None
    seconds, repair = timed(lambda: chatfuzz.fix(path, unsafe=True, seed=options.seed))
    with tempfile.TemporaryDirectory() as folder:
        patched = Path(folder, path.name)
        patched.write_text(repair.template, "utf-8")
        after = run(target_of(open_target(str(patched)).subject.bundle), seed=options.seed, coverage=False)
    ids = {finding.id for finding in repair.result.findings}
    harms = list(harmed(path.read_text("utf-8"), repair.template))
    harm = next((harm for harm in harms if harm[0] != "drops reasoning"), None)
    left = [f"{f.field} {f.damage}" for f in after.failing()]
    new = [f.id for f in after.findings if f.id not in ids]
    return Fixed(
        path.stem,
        seconds,
        len(repair.result.failing()),
        left,
        new,
        harm and str(harm),
        bool(harms) and not harm,
    )
