"""From a `--parser` spec to a parser."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.functions import FunctionParser
from chatfuzz.serving.importing import import_function, names_function
from chatfuzz.serving.specs import connect, locate, public_spec

FORMS = (
    "module:function, transformers[:FILE], vllm:URL, llamacpp:URL or sglang:TOOL_PARSER[,REASONING_PARSER]"
)


def open_parser(
    spec: str, bundle: Bundle, *, root: Path | None = None, settings: Connection | None = None
) -> Parser:
    """Nothing is sent to a server until the parser is asked. Close it when done."""
    settings = settings or Connection()
    kind, _, rest = spec.partition(":")
    if kind == "vllm":
        from chatfuzz.serving.vllm import VllmParser

        return VllmParser(connect(spec, settings), bundle)
    if kind == "llamacpp":
        from chatfuzz.serving.llamacpp import LlamaCppParser

        return LlamaCppParser(connect(spec, settings))
    if kind == "sglang" and "/" not in rest:
        from chatfuzz.serving.sglang import SglangParser

        return SglangParser(rest, bundle)
    if kind == "transformers":
        from chatfuzz.serving.response_template import TransformersParser

        return TransformersParser(spec, locate(rest, root) if rest else None, bundle)
    if names_function(spec):
        return FunctionParser(spec, import_function(spec, root))
    raise ServingError(f"{public_spec(spec)!r} names no parser. Give {FORMS}.")
