"""A patched template must still work on the other engines that took the original."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from chatfuzz.data.case import Case
from chatfuzz.data.errors import MissingExtra
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.engines.minijinja import MinijinjaAdapter

_CASES = 200


def broken_on_other_engines(old: Subject, new: Subject, cases: Iterable[Case]) -> bool:
    """Whether minijinja, where it is installed, no longer agrees with transformers on some request."""
    try:
        before, after = MinijinjaAdapter(old.bundle), MinijinjaAdapter(new.bundle)
    except MissingExtra:
        return False
    for case in islice((case for case in cases if before.equivalent(case)), _CASES):
        agreed = before.serve(case).text == old.prompt(case)
        if agreed and after.serve(case).text != new.prompt(case):
            return True
    return False
