"""From an `--adapter` spec to an adapter."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Adapter
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.functions import FunctionAdapter
from chatfuzz.serving.importing import import_function, names_function


def open_adapter(spec: str, bundle: Bundle, *, root: Path | None = None) -> Adapter:
    if names_function(spec):
        return FunctionAdapter(spec, import_function(spec, root))
    raise ServingError("An adapter is given as module:function.")
