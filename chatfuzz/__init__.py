"""Property-based fuzzing for LLM chat templates, tokenizers and serving adapters.

Each name is imported on first use: a gateway that only validates requests never loads transformers.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chatfuzz.contracts.contract import Contract
    from chatfuzz.contracts.family import Family, load_family
    from chatfuzz.data.case import Case
    from chatfuzz.data.errors import ChatfuzzError, Refusal
    from chatfuzz.data.results import Finding, TargetResult
    from chatfuzz.properties.base import Violation, invariant, need, require
    from chatfuzz.rendering.rendering import Rendering
    from chatfuzz.repair.fixing import Repair
    from chatfuzz.repair.library import fix
    from chatfuzz.runs.library import check
    from chatfuzz.strategies.custom import case_strategy

__all__ = [
    "Case",
    "ChatfuzzError",
    "Contract",
    "Family",
    "Finding",
    "Refusal",
    "Rendering",
    "Repair",
    "TargetResult",
    "Violation",
    "case_strategy",
    "check",
    "fix",
    "invariant",
    "load_family",
    "need",
    "require",
]

_HOMES = {
    "contracts.contract": ("Contract",),
    "contracts.family": ("Family", "load_family"),
    "data.case": ("Case",),
    "data.errors": ("ChatfuzzError", "Refusal"),
    "data.results": ("Finding", "TargetResult"),
    "repair.fixing": ("Repair",),
    "repair.library": ("fix",),
    "runs.library": ("check",),
    "properties.base": ("Violation", "invariant", "need", "require"),
    "rendering.rendering": ("Rendering",),
    "strategies.custom": ("case_strategy",),
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
