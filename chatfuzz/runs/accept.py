"""`init --accept`: promote all that a new family shows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.data.results import TargetResult
from chatfuzz.engine.stream import DEFAULT_EXAMPLES
from chatfuzz.engine.usable import isolated
from chatfuzz.runs.check import Job, check
from chatfuzz.storage.findings import promote

_GATE = (DEFAULT_EXAMPLES, 0)
_LONG = (12 * DEFAULT_EXAMPLES, 1_000_003)
_MOST_GATES = 4


def accept_all(job: Job, reason: str) -> Iterator[TargetResult]:
    """Fuzz far past the gate, and promote all findings as open. Yields each run, the gate's last."""
    # Known findings change which cases are reduced, so the gate runs again until it finds nothing new.
    for number, (examples, seed) in enumerate([_GATE, _LONG, *[_GATE] * _MOST_GATES]):
        result = isolated(job.name, partial(check, job, examples=examples, seed=seed))
        if result.error:
            raise ChatfuzzError(f"{result.error}\nThe family is written. Go on with `chatfuzz check`.")
        new = [finding.id for finding in result.findings if not finding.known]
        promote(job.project, new, reason, family=job.name)
        yield result
        if number > 1 and not new:
            return
