"""From a spec to its adapter or parser.

A module under clients/, engines/ or parsers/ registers its own with `@adapter` or `@parser`, and is found
here.
"""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Adapter, Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.functions import FunctionAdapter, FunctionParser
from chatfuzz.serving.importing import import_function, names_function
from chatfuzz.serving.specs import Spec, public_spec

T = TypeVar("T")
Opener = TypeVar("Opener", bound=Callable[[Spec], object])


class Registry(Generic[T]):
    def __init__(self, noun: str, of_function: Callable[[str, Callable[..., Any], float], T]) -> None:
        self._noun = noun
        self._of_function = of_function
        self._openers: dict[str, Callable[[Spec], Any]] = {}

    def __call__(self, form: str) -> Callable[[Opener], Opener]:
        """`form` is the spec as the manual writes it: `kind`, `kind:WHAT` or `kind[:WHAT]`."""

        def register(opener: Opener) -> Opener:
            self._openers[form] = opener
            return opener

        return register

    def open(
        self, text: str, bundle: Bundle, *, root: Path | None = None, settings: Connection | None = None
    ) -> T:
        """Nothing is sent to a server until it is asked. Close it when done."""
        _import_all()
        spec = Spec(text, bundle, root, settings or Connection())
        for form, opener in self._openers.items():
            kind, mark = re.split(r"(\[?:|$)", form)[:2]
            if text.partition(":")[0] == kind and (mark == "[:" or bool(mark) == (":" in text)):
                opened: T = opener(spec)
                return opened
        if names_function(text):
            return self._of_function(text, import_function(text, root), spec.settings.timeout)
        forms = ", ".join(["module:function", *self._openers])
        raise ServingError(f"{public_spec(text)!r} names no {self._noun}. Give one of: {forms}.")


adapter: Registry[Adapter] = Registry("adapter", FunctionAdapter)
parser: Registry[Parser] = Registry("parser", FunctionParser)
open_adapter, open_parser = adapter.open, parser.open


@cache
def _import_all() -> None:
    for name in ("clients", "engines", "parsers"):
        package = import_module(f"{__package__}.{name}")
        for module in pkgutil.iter_modules(package.__path__):
            import_module(f"{package.__name__}.{module.name}")


def notes_on(path: Adapter) -> list[str]:
    """For the report, once it has answered a request."""
    note = f"{path.label} is text-only: its prompts are compared, but its token IDs are not."
    return [note] * path.text_only + ([path.note] if path.note else [])
