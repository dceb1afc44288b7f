"""From an `--adapter` spec to an adapter."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Adapter
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.functions import FunctionAdapter
from chatfuzz.serving.importing import import_function, names_function
from chatfuzz.serving.samples import PLAINEST
from chatfuzz.serving.specs import connect, locate, public_spec

FORMS = "module:function, vllm:URL, llamacpp:URL, ollama:URL, minijinja or mistral-common:FILE"


def open_adapter(
    spec: str, bundle: Bundle, *, root: Path | None = None, settings: Connection | None = None
) -> Adapter:
    """Nothing is sent to a server until the adapter is asked. Close it when done."""
    settings = settings or Connection()
    kind, _, rest = spec.partition(":")
    if kind == "vllm":
        from chatfuzz.serving.vllm import VllmAdapter

        return VllmAdapter(connect(spec, settings))
    if kind == "llamacpp":
        from chatfuzz.serving.llamacpp import LlamaCppAdapter

        return LlamaCppAdapter(connect(spec, settings), bundle)
    if kind == "ollama":
        from chatfuzz.serving.ollama import OllamaAdapter

        return OllamaAdapter(connect(spec, settings))
    if spec == "minijinja":
        from chatfuzz.serving.minijinja import MinijinjaAdapter

        return MinijinjaAdapter(bundle)
    if kind == "mistral-common" and rest:
        from chatfuzz.serving.mistral import MistralCommonAdapter

        return MistralCommonAdapter(spec, locate(rest, root))
    if names_function(spec):
        return FunctionAdapter(spec, import_function(spec, root))
    raise ServingError(f"{public_spec(spec)!r} names no adapter. Give {FORMS}.")


def sound_out(adapter: Adapter) -> list[str]:
    """One request, so that a dead server ends the run before it starts. Returns notes for the report."""
    adapter.serve(PLAINEST)
    if adapter.text_only:
        return [f"{adapter.label} is text-only: its prompts are compared, but its token IDs are not."]
    return []
