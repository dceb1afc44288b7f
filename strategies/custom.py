"""A project's own strategies, which the engine feeds to every property beside the built-in ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from hypothesis.strategies import SearchStrategy

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, Json

Factory = Callable[[Contract], SearchStrategy[Case | Mapping[str, Json]]]


@dataclass(frozen=True)
class CaseStrategy:
    name: str
    factory: Factory


def case_strategy(factory: Factory) -> CaseStrategy:
    """Mark a function from a contract to a strategy of cases, or of requests as dicts."""
    return CaseStrategy(factory.__name__, factory)
