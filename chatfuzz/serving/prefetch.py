"""Keep a server busy with the next cases while this process judges the current one."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from chatfuzz.data.case import Case
from chatfuzz.rendering.subject import Subject

AHEAD = 8
SENDERS = 3


def prefetched(cases: Iterable[Case], subject: Subject) -> Iterator[Case]:
    """The same cases in the same order. Without a server as the adapter, this does nothing."""
    if subject.adapter is None or not subject.adapter.remote:
        yield from cases
        return
    from chatfuzz.serving.parity import Parity

    parity = Parity.of(subject.adapter, subject)
    parity.calibrate()
    waiting: deque[Case] = deque()
    with ThreadPoolExecutor(SENDERS) as senders:
        try:
            for case in cases:
                if subject.contract.refusal(case) is None:
                    parity.sent[case.key] = senders.submit(subject.adapter.serve, case)
                waiting.append(case)
                if len(waiting) > AHEAD:
                    yield waiting[0]
                    parity.sent.pop(waiting.popleft().key, None)
            yield from waiting
        finally:
            parity.sent.clear()
            senders.shutdown(cancel_futures=True)
