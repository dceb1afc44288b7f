"""The time that templates see."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

from chatfuzz.loading.quiet import import_transformers

FROZEN = datetime(2025, 3, 14, 12, 26, 53)


@contextmanager
def frozen_clock(now: datetime = FROZEN) -> Iterator[None]:
    """Make `strftime_now` answer with `now` in every template that transformers renders.

    transformers 5 replaces a function passed as a template argument with a placeholder string, so the clock
    is swapped where transformers reads it. That also freezes an adapter that calls transformers itself.
    """
    import_transformers()
    from transformers.utils import chat_template_utils

    names = vars(chat_template_utils)
    real = names["datetime"]
    names["datetime"] = SimpleNamespace(now=lambda: now)
    try:
        yield
    finally:
        names["datetime"] = real
