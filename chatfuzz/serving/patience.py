"""Stop waiting for a user's own code that does not return, and for a server that is away."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from chatfuzz.data.errors import ServingError
from chatfuzz.loading.workers import give_up

_LOOK_SECONDS = 0.2
_GRACE_SECONDS = 2.0


LONGEST_OUTAGE = 1800.0

_long_run_ends = 0.0
_long_run_began = False


@contextmanager
def waiting_out_outages(until: float, *, begun: bool) -> Iterator[None]:
    """Within the block, a server that goes away is waited for until this `time.monotonic()`.

    Once the run has `begun`, so is one that has not yet answered this worker.
    """
    global _long_run_ends, _long_run_began
    _long_run_ends, _long_run_began = until, begun
    try:
        yield
    finally:
        _long_run_ends, _long_run_began = 0.0, False


def outage_seconds(*, answered: bool) -> float:
    """How long to wait for a server that goes away now, beyond its retries."""
    return min(_long_run_ends - time.monotonic(), LONGEST_OUTAGE) if answered or _long_run_began else 0.0


class _Overdue(BaseException):
    """Not an Exception, which the code that hangs is likely to catch."""


_waiting: tuple[float, str] | None = None
"""When the call of the main thread is due, and what to say then."""


@contextmanager
def answered_within(seconds: float, message: str) -> Iterator[None]:
    """Raises ServingError with the message if the block takes longer. Only a main thread can be
    interrupted."""
    global _waiting
    if (
        _waiting
        or threading.current_thread() is not threading.main_thread()
        or not hasattr(signal, "SIGUSR2")
    ):
        yield
        return
    _watch(os.getpid())
    due = time.monotonic() + seconds
    try:
        try:
            _waiting = due, message
            yield
        finally:
            _waiting = None
    except _Overdue:
        raise ServingError(message) from None
    if time.monotonic() > due + _LOOK_SECONDS:  # It caught the interruption, and answered something.
        raise ServingError(message)


@cache
def _watch(_process: int) -> None:
    """A thread keeps the time, since each timer of the process has another use."""

    def interrupt(*_: object) -> None:
        if _waiting and time.monotonic() > _waiting[0]:
            raise _Overdue

    def look() -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            if (call := _waiting) and (late := time.monotonic() - call[0]) > 0:
                signal.pthread_kill(main, signal.SIGUSR2)
                if late > _GRACE_SECONDS:
                    give_up(call[1])

    main = threading.get_ident()
    signal.signal(signal.SIGUSR2, interrupt)
    threading.Thread(target=look, daemon=True).start()
