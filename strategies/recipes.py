"""Each kind of input is written once, as a function of a source of randomness.

Under `from_recipe` Hypothesis makes every choice, so the values shrink and replay in an ordinary `@given`
test. The engine has a reducer of its own, and runs the same functions on a seeded `Random`, which is faster.
"""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


def from_recipe(recipe: Callable[[Random], T]) -> st.SearchStrategy[T]:
    return st.randoms(use_true_random=False).map(recipe)
