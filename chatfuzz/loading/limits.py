"""Stop a template that runs away, inside this process."""

from __future__ import annotations

import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any, TypeVar

from chatfuzz.loading.internals import TEMPLATE_FILE

if sys.platform == "linux":
    import resource

T = TypeVar("T")

CPU_SECONDS = 2.0
MEMORY_BYTES = 256 << 20
"""What one call may add to the process's memory. Only Linux enforces it."""
OUTPUT_CHARACTERS = 1_500_000
"""Tokenizing takes hundreds of bytes a character, and must fit into a worker."""


class Runaway(Exception):
    """A template passed a limit. Its `__cause__` has the traceback of where it was."""


class _OutOfTime(BaseException):
    """Not an Exception, because Jinja swallows those while it folds constants."""


def limited(call: Callable[[], T], *, seconds: float = CPU_SECONDS, memory: int | None = MEMORY_BYTES) -> T:
    """Run `call`, which compiles or renders a template. Raises Runaway if it passes a limit.

    Keep native tokenizers out of a call that has a memory limit: they abort when an allocation fails.
    """
    timed = _by_signal if _HAS_TIMER and threading.current_thread() is threading.main_thread() else _by_trace
    try:
        result = timed(call, seconds) if memory is None else _capped(timed, call, seconds, memory)
    except _OutOfTime as error:
        raise Runaway(f"ran for more than {error.args[0]:g} seconds of CPU time") from error
    except MemoryError as error:
        raise Runaway(f"needed more than {(memory or MEMORY_BYTES) >> 20} MiB of memory") from error
    except RecursionError as error:
        raise Runaway("recursed past Python's limit") from error
    except OverflowError as error:
        if "MAX_RANGE" not in str(error):
            raise
        raise Runaway("asked for a range longer than the sandbox allows") from error
    if isinstance(result, str) and len(result) > OUTPUT_CHARACTERS:
        raise Runaway(f"wrote more than {OUTPUT_CHARACTERS:,} characters")
    return result


_HAS_TIMER = hasattr(signal, "setitimer")
_TICK = 0.02
_deadline: tuple[float, float] | None = None
"""When the outermost call of the main thread runs out, and how long it was given."""


def _by_signal(call: Callable[[], T], seconds: float) -> T:
    global _deadline
    if _deadline is not None:
        return call()
    _install_handler()
    try:
        _deadline = time.thread_time() + seconds, seconds
        signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
        return call()
    finally:
        _deadline = None
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@cache
def _install_handler() -> None:
    """SIGALRM is left to test time-outs, and SIGPROF to profilers."""
    signal.signal(signal.SIGVTALRM, _tick)


def _tick(number: int, frame: FrameType | None) -> None:
    # The timer counts every thread's time, so it only says when to look at this thread's.
    if _deadline is not None and time.thread_time() > _deadline[0]:
        raise _OutOfTime(_deadline[1])


def _by_trace(call: Callable[[], T], seconds: float) -> T:
    """Signals reach only the main thread. Tracing works in any, but slows the template down."""
    deadline = time.thread_time() + seconds

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        if time.thread_time() > deadline:
            raise _OutOfTime(seconds)
        return trace if frame.f_code.co_filename == TEMPLATE_FILE else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return call()
    finally:
        sys.settrace(before)


# The cap is the whole process's, so threads take turns to set and lift it.
_turn = threading.RLock()


def _capped(
    timed: Callable[[Callable[[], T], float], T], call: Callable[[], T], seconds: float, extra: int
) -> T:
    if sys.platform != "linux":
        return timed(call, seconds)
    with _turn:
        before = cap_memory(extra)
        try:
            return timed(call, seconds)
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, before)


def cap_memory(extra: int) -> tuple[int, int]:
    """Let a Linux process grow by `extra` bytes at most. Returns the limits that held before."""
    soft, hard = before = resource.getrlimit(resource.RLIMIT_DATA)
    cap = memory_in_use()[1] + extra
    if soft == resource.RLIM_INFINITY or cap < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
    return before


def memory_in_use() -> tuple[int, int]:
    """A Linux process's resident bytes, and the bytes that count towards its cap."""
    pages = os.pread(_statm(os.getpid()), 128, 0).split()
    return int(pages[1]) * mmap.PAGESIZE, int(pages[5]) * mmap.PAGESIZE


@cache
def _statm(_pid: int) -> int:
    """Kept open, since opening it would cost more than all else here."""
    return os.open("/proc/self/statm", os.O_RDONLY)
