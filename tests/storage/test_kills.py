"""Real processes, racing and killed."""

import itertools
import multiprocessing
import os
import random
import time

import pytest

from chatfuzz.baseline.approvals import approve, pending_changes, read_record
from chatfuzz.data.case import Case
from chatfuzz.storage.files import sha256
from chatfuzz.storage.findings import promote, save_finding, waiting
from chatfuzz.storage.regressions import read_regressions
from tests.reports.samples import finding
from tests.storage.helpers import TEMPLATE, bare

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
LONG = "x" * 200_000


def start(work, *arguments):
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def kills(work, rounds=20):
    """Run `work(round, step)` for ever, and kill it at a random moment. Yields the steps that it finished."""
    chance = random.Random(0)
    for round in range(rounds):
        steps = multiprocessing.RawValue("i", 0)

        def forever(round, steps):
            for step in itertools.count():
                work(round, step)
                steps.value = step + 1

        process = start(forever, round, steps)
        while process.is_alive() and not steps.value:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.03))
        process.kill()
        process.join()
        assert process.exitcode == -9
        yield round, steps.value


def test_a_kill_loses_no_finding(project):
    def work(round, step):
        save_finding(project, f"f{round}", finding(f"p-{step}", message=LONG))
        promote(project, "all", "r", family=f"f{round}")

    for round, steps in kills(work):
        kept = read_regressions(project, f"f{round}")
        assert {regression.id for regression in kept} >= {f"p-{step}" for step in range(steps)}
        assert {found.message for found in [*kept, *(entry.finding for entry in waiting(project))]} == {LONG}


def test_a_kill_leaves_no_damaged_file_and_no_change_without_a_reason(tmp_path):
    cases = {"one": Case([{"role": "user", "content": LONG}])}
    approve(tmp_path, pending_changes(tmp_path, bare(), {}, cases), "first")

    def work(round, step):
        approve(tmp_path, pending_changes(tmp_path, bare(f"{TEMPLATE}{round}.{step}"), {}), "next")

    for _ in kills(work):
        recorded = {approval.sha256 for approval in read_record(tmp_path).approvals}
        assert {
            sha256((tmp_path / name).read_bytes()) for name in ("lock.json", "snapshots/one.json")
        } <= recorded
        assert LONG in (tmp_path / "snapshots/one.prompt.txt").read_text()
        approve(tmp_path, pending_changes(tmp_path, bare(), {}), "back")
        assert not pending_changes(tmp_path, bare(), {})


def test_parallel_workers_keep_the_smallest_case(project):
    barrier = multiprocessing.get_context("fork").Barrier(4)

    def work(length):
        for number in range(20):
            barrier.wait(60)
            save_finding(
                project, "alpha", finding(f"p-{number}", case={"messages": [{"content": "x" * length}]})
            )

    for process in [start(work, length) for length in range(4)]:
        process.join()
        assert process.exitcode == 0
    assert [entry.finding.case for entry in waiting(project)] == [{"messages": [{"content": ""}]}] * 20
