import os
import signal
import subprocess
import sys
import time

import pytest

from chatfuzz.loading.workers import Lost, map_isolated
from tests.loading.support import HELLO, reference_of


def test_results_keep_their_order_and_workers_are_reused():
    seen = {}
    results = map_isolated(lambda n: (n * 2, os.getpid()), range(786), 2, seen.__setitem__)
    assert [double for double, _ in results] == list(range(0, 1572, 2))
    assert len({pid for _, pid in results} - {os.getpid()}) == 2
    assert seen == dict(enumerate(results))


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (lambda: reference_of("{{ ([[0] * 99] * 999999) | sum(start=[]) | length }}").render(HELLO), "stuck"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "died"),
        (lambda: sys.exit(3), "died"),
        (lambda: 1 / 0, "raised"),
        (lambda: lambda: "cannot be pickled", "raised"),
        pytest.param(
            lambda: len(b"a" * 2**30),
            "memory",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux"),
        ),
    ],
)
def test_a_fault_costs_only_its_own_item(fault, kind):
    before, lost, after = map_isolated(lambda call: call(), [lambda: 1, fault, lambda: 3], stuck_seconds=1)
    assert (before, after) == (1, 3)
    assert isinstance(lost, Lost) and lost.kind == kind


def test_long_work_and_long_waits_are_not_stuck():
    def work(_):
        time.sleep(1)
        while time.process_time() < 1.5:
            pass
        return reference_of("{{ 9 ** (9 ** 9) }}").render(HELLO).kind

    assert map_isolated(work, [0], stuck_seconds=0.8) == ["runaway"]


@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_workers_end_with_their_parent(how):
    script = """if True:
        import os, time
        from chatfuzz.loading.workers import map_isolated
        try:
            map_isolated(lambda _: (os.write(1, b"working\\n"), time.sleep(600)), range(4), 2)
        except KeyboardInterrupt:
            print("interrupted")
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    parent = subprocess.Popen(
        [sys.executable, "-c", script],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    )
    assert [parent.stdout.readline() for _ in range(2)] == [b"working\n"] * 2
    if how == "interrupt":
        os.killpg(parent.pid, signal.SIGINT)
    else:
        parent.kill()
    # The pipes close only when every worker is gone.
    assert parent.communicate(timeout=60) == (b"interrupted\n" if how == "interrupt" else b"", b"")
