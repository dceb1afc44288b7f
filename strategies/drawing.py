"""Draw from a strategy outside a test, so that a seed gives the same values in any process.

Hypothesis mixes the constants of every loaded local module into its draws, so pytest, xdist and the command
line would each get other cases. This module alone uses its private parts, to leave those constants out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from chatfuzz.data.errors import ChatfuzzError

T = TypeVar("T")

_BACKEND = "chatfuzz"
_ATTEMPTS_EACH = 10


@cache
def _register() -> Any:
    """Under a backend of its own each value is drawn afresh. The default one spends many on near copies.

    Returns a cache for that backend's constants.
    """
    private: Any = providers
    needed = ("AVAILABLE_PROVIDERS", "CONSTANTS_CACHE", "Constants", "LRUCache", "HypothesisProvider")
    if not all(hasattr(private, name) for name in needed) or not hasattr(
        private.HypothesisProvider, "_local_constants"
    ):
        raise ChatfuzzError(
            f"Hypothesis {hypothesis.__version__} keeps its constants where chatfuzz does not expect them, "
            "so a seed would not repeat its cases. Install a version that has them there, such as 6.179."
        )
    own = {"_local_constants": private.Constants()}
    private.AVAILABLE_PROVIDERS[_BACKEND] = type("Provider", (private.HypothesisProvider,), own)
    return private.LRUCache(1024)


@contextmanager
def _without_local_constants() -> Iterator[None]:
    own = _register()
    shared, providers.CONSTANTS_CACHE = providers.CONSTANTS_CACHE, own
    try:
        yield
    finally:
        providers.CONSTANTS_CACHE = shared


def draw(strategy: st.SearchStrategy[T], number: int, seed: str, *, simplest: bool = False) -> list[T]:
    """Up to `number` values: fewer if the strategy rejects many. With `simplest`, that one comes first."""
    drawn: list[T] = []
    attempts = 0

    @st.composite
    def collected(take: st.DrawFn) -> None:
        nonlocal attempts
        # Hypothesis begins with the simplest value, in which this number is 0.
        if (take(st.integers(0, 255)) or simplest) and len(drawn) < number:
            attempts += 1
            if attempts <= _ATTEMPTS_EACH * (number + 1):
                drawn.append(take(strategy))

    with _without_local_constants():
        # Every setting that a profile could change is given: under CI=true the default one derandomises.
        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=number + 2 + number // 64,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
            backend=_BACKEND,
        )
        @hypothesis.given(collected())
        def run(_: None) -> None:
            """The strategy has already kept the value."""

        run()
    return drawn
