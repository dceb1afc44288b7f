"""Run items in forked workers, so that one which hangs or kills its process costs only itself.

The usual pools time a task by the wall clock, or give up all tasks when a worker dies. Here a task may take
as long as it likes while it returns to the interpreter, and the kernel ends one that does not.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Literal, NamedTuple, TypeVar

from chatfuzz.loading.limits import cap_memory, memory_in_use
from chatfuzz.loading.quiet import import_transformers

Item = TypeVar("Item")
Result = TypeVar("Result")

STUCK_SECONDS = 6.0
"""The CPU time that one call into native code may take."""
MEMORY_BYTES = 950 << 20
_PULSE_SECONDS = 0.25


@dataclass(frozen=True)
class Lost:
    """Stands for the result of an item that gave none."""

    kind: Literal["stuck", "memory", "died", "raised", "hung"]
    message: str
    traceback: str = ""


class Status(NamedTuple):
    """What a worker is doing."""

    text: str


Watcher = Callable[[list[str]], object]
watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
"""Told at least once a second what each worker is doing."""

_parent: Connection | None = None
_told = 0.0


def tell(status: Callable[[], str]) -> None:
    """Say what this process is doing. It costs next to nothing, so call it for every step."""
    global _told
    if time.monotonic() > _told + 1:
        _told = time.monotonic()
        if _parent is not None:
            _parent.send(Status(status()))
        elif watch := watcher.get():
            watch([status()])


def give_up(message: str) -> None:
    """End a worker from any thread, when its main one will not come back. Elsewhere it does nothing."""
    if _parent is not None:
        _parent.send((Lost("hung", message), False))
        os._exit(1)


def map_isolated(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    jobs: int = 1,
    on_result: Callable[[int, Result | Lost], object] | None = None,
    *,
    stuck_seconds: float = STUCK_SECONDS,
) -> list[Result | Lost]:
    """Each item's result, in order. `on_result(index, result)` is called here as each one arrives.

    Only results are pickled. Workers inherit the function, the items and all that is already loaded.
    Where there is no `fork`, the items run in this process.
    """
    tasks = list(items)
    results: dict[int, Result | Lost] = {}

    def deliver(index: int, result: Result | Lost) -> None:
        results[index] = result
        if on_result is not None:
            on_result(index, result)

    if hasattr(os, "fork"):
        import_transformers()
        _supervise(function, tasks, max(jobs, 1), deliver, stuck_seconds)
    else:
        for index, item in enumerate(tasks):
            deliver(index, _attempt(function, item))
    return [results[index] for index in range(len(tasks))]


def _supervise(
    function: Callable[[Any], Any],
    tasks: Sequence[Any],
    jobs: int,
    deliver: Callable[[int, Any], None],
    stuck_seconds: float,
) -> None:
    waiting = deque(range(len(tasks)))
    workers: list[_Worker] = []
    try:
        while waiting or workers:
            while waiting and len(workers) < jobs:
                # Ctrl-C waits until the worker ignores it, and is on the list of those to stop.
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                try:
                    workers.append(_Worker(function, tasks, stuck_seconds))
                finally:
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                workers[-1].give(waiting.popleft())
            # A dead worker's pipe stays open if a child of its own holds it, hence the time-out.
            ready = wait([worker.pipe for worker in workers], timeout=1)
            for worker in [w for w in workers if w.pipe in ready or not w.process.is_alive()]:
                index, answer = worker.index, worker.take()
                if isinstance(answer, Status):
                    worker.status = answer.text
                    continue
                result, reusable = answer
                if reusable and waiting:
                    worker.give(waiting.popleft())
                else:
                    workers.remove(worker)
                    worker.stop()
                deliver(index, result)
            if watch := watcher.get():
                watch([w.status for w in workers if w.status])
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self, function: Callable[[Any], Any], tasks: Sequence[Any], stuck_seconds: float) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.index, self.status = -1, ""
        self.stuck_seconds = stuck_seconds
        self.process = context.Process(
            target=_work, args=(function, tasks, theirs, os.getpid(), stuck_seconds)
        )
        self.process.start()
        theirs.close()

    def give(self, index: int) -> None:
        self.index, self.status = index, ""
        # If the worker is gone, `take` says so.
        with suppress(OSError):
            self.pipe.send(index)

    def take(self) -> Status | tuple[Any, bool]:
        """The result, and whether the worker can take another item."""
        try:
            if self.pipe.poll():
                answer: Status | tuple[Any, bool] = self.pipe.recv()
                return answer
        except (EOFError, OSError):
            self.process.join(1)
        except Exception as error:
            return _raised(error), True
        code = self.process.exitcode or 0
        if code == -signal.SIGPROF:
            spent = f"more than {self.stuck_seconds:g} seconds of CPU time"
            return Lost("stuck", f"spent {spent} in one operation that cannot be interrupted"), False
        how = (
            f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        )
        return Lost("died", f"its process {how}"), False

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _work(
    function: Callable[[Any], Any], tasks: Sequence[Any], pipe: Connection, parent: int, stuck_seconds: float
) -> None:
    def pulse(*_: object) -> None:
        """Python runs this only between its own instructions. Without it the fuse burns down."""
        if os.getppid() != parent:
            os._exit(1)
        signal.setitimer(signal.ITIMER_PROF, stuck_seconds)

    global _parent
    _parent = pipe
    watcher.set(None)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, pulse)
    pulse()
    signal.setitimer(signal.ITIMER_REAL, _PULSE_SECONDS, _PULSE_SECONDS)
    worn = _limit_memory()
    with suppress(EOFError, OSError):
        while True:
            result = _attempt(function, tasks[pipe.recv()])
            sys.stdout.flush()
            sys.stderr.flush()
            try:
                pipe.send((result, not worn()))
            except Exception as error:
                pipe.send((_raised(error), False))


def _limit_memory() -> Callable[[], bool]:
    """Returns a test for having used half the room: no item should pay for what earlier ones left."""
    if sys.platform != "linux":
        return lambda: False
    resident, counted = memory_in_use()
    # A host that is already large, as with PyTorch loaded, still leaves room to work.
    room = max(MEMORY_BYTES - resident, MEMORY_BYTES // 2)
    cap_memory(room)
    return lambda: memory_in_use()[1] - counted > room // 2


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | Lost:
    try:
        return function(item)
    except MemoryError:
        return Lost("memory", f"needed more than a process's {MEMORY_BYTES >> 20} MiB of memory")
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in native code is no Exception, and may quote a request.
        return _raised(error)


def _raised(error: BaseException) -> Lost:
    return Lost("raised", f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))
