"""From a `--parser` spec to a parser."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.functions import FunctionParser
from chatfuzz.serving.importing import import_function, names_function


def open_parser(spec: str, bundle: Bundle, *, root: Path | None = None) -> Parser:
    if names_function(spec):
        return FunctionParser(spec, import_function(spec, root))
    raise ServingError("A parser is given as module:function.")
