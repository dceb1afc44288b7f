"""What each technique of the long run adds in the same CPU time: python -m benchmarks.night faults|branches

`faults` gives each technique the matrix and then a few seconds alone, on the tuning half of the faults.
`branches` goes on from the first round of a long run, on templates in which that leaves branches unreached.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import chain, count, takewhile
from pathlib import Path

from benchmarks.measure import ROOT, TEMPLATES
from benchmarks.rare_input import _job
from chatfuzz.coverage.code import CodeTracer
from chatfuzz.coverage.keeper import Keeper, cases_of
from chatfuzz.data.case import Case
from chatfuzz.data.tour import legs_of
from chatfuzz.engine.judge import violations
from chatfuzz.engine.stream import fixed_cases, round_cases, swept_cases
from chatfuzz.engine.target import open_target
from chatfuzz.engine.varied import varied_cases
from chatfuzz.loading.workers import map_isolated
from chatfuzz.properties.adapter import adapter_equals_reference
from chatfuzz.properties.parsers import parser_round_trip
from chatfuzz.rendering.subject import Subject
from chatfuzz.runs.check import opened
from chatfuzz.runs.rounds import VARIED
from chatfuzz.strategies.hosts import Hosts
from chatfuzz.strategies.tour import in_every_field, texts_of
from tests.corpus import template_path

Technique = Callable[[Subject, Keeper], Iterator[Case]]


def fresh(subject: Subject, keeper: Keeper) -> Iterator[Case]:
    return (case for seed in count(1) for case in round_cases(subject, seed))


def varied(subject: Subject, keeper: Keeper) -> Iterator[Case]:
    return (case for seed in count(1) for case in varied_cases(subject, keeper.to_vary(), VARIED // 3, seed))


def toured(subject: Subject, keeper: Keeper) -> Iterator[Case]:
    hosts = Hosts(subject.contract)
    return (case for leg in legs_of(0) for case in in_every_field(hosts, texts_of(subject, leg)))


def _within(seconds: float, cases: Iterator[Case]) -> Iterator[Case]:
    end = time.process_time() + seconds
    return takewhile(lambda _: time.process_time() < end, cases)


def _catches(fault: str, technique: Technique, seconds: float) -> str:
    kind = fault.partition("_")[0]
    prop = parser_round_trip if kind == "parser" else adapter_equals_reference
    with (
        tempfile.TemporaryDirectory(prefix="fault_") as folder,
        opened(_job(Path(folder), kind, f"tuning.{fault}")) as session,
    ):
        subject = session.target.subject
        keeper = Keeper(subject.bundle, CodeTracer(subject.paths), {})

        def fails(case: Case) -> bool:
            rendering = subject.render(case)
            found = violations(prop, rendering)
            keeper.observe(rendering)
            # A sound parser cannot read back a text that holds the format's own markers either.
            return bool(found) and not any(mark in case.key for mark in ("tool_call>", "think>", "<|im_"))

        if any(map(fails, fixed_cases(subject))):
            return "matrix"
        start = time.process_time()
        caught = any(map(fails, _within(seconds, technique(subject, keeper))))
        return f"{time.process_time() - start:.2f} s" if caught else "-"


def _reaches(name: str, seconds: float) -> list[object]:
    subject = open_target(str(template_path(name))).subject
    first = Keeper(subject.bundle, CodeTracer(()), {})
    for case in chain(round_cases(subject, 0), fixed_cases(subject), swept_cases(subject)):
        first.observe(subject.render(case))
    row: list[object] = [f"{len(first.holders)}/{len(first.branches)}", len(cases_of(first.holders))]
    for technique in (fresh, varied):
        keeper = Keeper(subject.bundle, CodeTracer(()), first.holders)
        for case in _within(seconds, technique(subject, keeper)):
            keeper.observe(subject.render(case))
        row.append(f"+{len(keeper.holders) - len(first.holders)}")
    return row


def _show(*cells: object) -> None:
    print(f"{cells[0]!s:<44}" + "".join(f"{cell!s:>10}" for cell in cells[1:]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("faults", "branches"))
    parser.add_argument("names", nargs="*", help="these faults, or these templates of the corpus")
    parser.add_argument("--seconds", type=float, default=2, help="of CPU time, for each technique")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    if arguments.what == "branches":
        _show("template", "at first", "kept", "fresh", "varied")
        for name in arguments.names or TEMPLATES["tuning"]:
            [row] = map_isolated(lambda name: _reaches(name, seconds), [name])
            _show(name, *(row if isinstance(row, list) else [row.message]))
        return
    _show("fault", "fresh", "varied", "tour")
    for fault in arguments.names or sorted(
        p.stem for p in (ROOT / "benchmarks/faults/tuning").glob("[gp]*.py")
    ):
        # A worker for each, since a faulty module may keep state.
        arms = [(fault, technique, seconds) for technique in (fresh, varied, toured)]
        _show(fault, *(map_isolated(lambda arm: _catches(*arm), [arm])[0] for arm in arms))


if __name__ == "__main__":
    main()
