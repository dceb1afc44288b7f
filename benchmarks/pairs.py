"""An open finding must hide no other fault, and an accepted gate must stay green."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import permutations
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.measure import Options, Row, share
from chatfuzz.cli import main
from chatfuzz.contracts.family import load_family
from chatfuzz.data.build import conversation
from chatfuzz.data.results import Finding
from chatfuzz.engine.run import run
from chatfuzz.engine.target import Target
from chatfuzz.properties.base import Property
from chatfuzz.runs.check import Job, check
from chatfuzz.serving.functions import FunctionAdapter
from chatfuzz.storage.project import Project
from chatfuzz.storage.regressions import Regression
from tests.properties.faults import FAULTS
from tests.serving import gateways
from tests.serving.runs import PROPERTIES
from tests.variants import CHATML, Variant

PAIRS = 200
_SEEDS = range(1, 6)


class _Red(Exception):
    pass


def _is_red(target: Target, regressions: list[Regression], properties: list[Property] | None) -> bool:
    """By a new error. That an open regression no longer fails does not count."""

    def stop(finding: Finding) -> None:
        if finding.severity == "error" and not finding.known:
            raise _Red

    target.regressions = regressions
    try:
        run(target, properties=properties, on_finding=stop, coverage=False)
    except _Red:
        return True
    return False


def _both(first: Variant, second: Variant) -> Variant | None:
    """None where the two edit one place, or one of them changes more than the template."""
    both = replace(first, edits=first.edits + second.edits)
    plain = not any(v.tables or v.files or v.methods for v in (first, second))
    with suppress(AssertionError):
        return both if plain and first.family == second.family and both.template else None
    return None


def _served(*names: str) -> Target:
    """The first fault is the outer one."""
    target = CHATML.target()
    build = gateways.Gateway(target.subject.bundle).ids
    for name in reversed(names):
        gateway = gateways.Gateway(target.subject.bundle)
        gateway.ids = partial(_with_changes, build)
        build = gateways.FAULTS[name][0](gateway)
    target.subject.adapter = FunctionAdapter("gateway", build)
    return target


def _with_changes(build: Callable[[dict], object], request: dict, **changes: object) -> object:
    return build(request | changes)


def _passes_on(name: str) -> bool:
    """A fault that builds the text itself can only be the inner one of two."""
    gateway, asked = gateways.Gateway(CHATML.bundle()), []
    gateway.ids = lambda request, **changes: asked.append(request) or []
    gateways.FAULTS[name][0](gateway)(conversation("user").to_dict())
    return bool(asked)


def pairs(options: Options) -> Iterator[Row]:
    random = Random(options.seed)
    errors = {
        f"{f.property}: {f.name}": f.variant for f in FAULTS if f.severity == "error" and f.damage != "syntax"
    }
    outer = set(filter(_passes_on, gateways.FAULTS))

    def template(*names: str) -> Target:
        return (_both(*(errors[name] for name in names)) if names[1:] else errors[names[0]]).target()

    def served(*names: str) -> Target:
        return _served(*sorted(names, key=lambda name: name not in outer))

    kinds = (
        (
            "template",
            template,
            None,
            [p for p in permutations(errors, 2) if _both(errors[p[0]], errors[p[1]])],
        ),
        (
            "adapter",
            served,
            PROPERTIES,
            [p for p in permutations(gateways.FAULTS, 2) if outer.intersection(p)],
        ),
    )
    for label, make, properties, possible in kinds:
        firsts = random.sample(sorted({first for first, _ in possible}), 16)
        chosen = random.sample([pair for pair in possible if pair[0] in firsts], PAIRS)
        groups = [(first, [b for a, b in chosen if a == first]) for first in firsts]
        results = [r for group in options.map(partial(_beside, make, properties), groups) for r in group]
        yield share(f"{label} faults that are red beside an open one", (red for _, red in results), 0.99)
        yield from (Row("  hidden", about) for about, red in results if not red)


def _beside(
    make: Callable[..., Target], properties: list[Property] | None, group: tuple[str, list[str]]
) -> list[tuple[str, bool]]:
    first, seconds = group
    known = [
        Regression.of(f, "mine", "open", "Known.") for f in run(make(first), properties=properties).findings
    ]
    results = [(second, _is_red(make(first, second), known, properties)) for second in seconds]
    return [(f"{b}, behind {first}", red) for b, red in results if red or _is_red(make(b), [], properties)]


def seeds(options: Options) -> Iterator[Row]:
    results = [result for result in options.map(_accepted, options.sampled(20)) if result is not None]
    yield share("accepted gates that stay green on five other seeds", (not ids for ids in results), 1.0)
    yield from (Row("  new", id) for ids in results for id in ids)


def _accepted(path: Path) -> list[str] | None:
    """None if the template makes no family."""
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        if main(["init", str(path), "--name", "mine", "--dir", folder, "--accept", "As shipped."]) == 2:
            return None
        project = Project(Path(folder))
        job = Job(project, None, load_family("mine", project.families_dir))
        results = [check(job, seed=seed) for seed in _SEEDS]
    failures = [
        *(f.id for r in results for f in r.failing()),
        *(p.message for r in results for p in r.problems),
    ]
    return [
        f"{path.stem}: {failure}"
        for failure in dict.fromkeys([*failures, *filter(None, (r.error for r in results))])
    ]
