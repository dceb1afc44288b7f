"""The base of every table in `family.toml`."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError


def nearest(word: str, known: Iterable[str]) -> str:
    return get_close_matches(word, known, n=1, cutoff=0)[0]


class Table(BaseModel):
    """Immutable, and strict about keys. A field's docstring is its comment in the file and in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError(
                    "unknown_key",
                    "unknown key; did you mean '{nearest}'?",
                    {"key": key, "nearest": nearest(key, cls.model_fields)},
                )
        return values
