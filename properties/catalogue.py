"""The built-in properties, in the order in which they run."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from itertools import chain

from chatfuzz.properties.base import Property

# A violation that only echoes a finding counts under it, so the topics that name causes best come first.
TOPICS = (
    *("rendering", "parity", "turns", "assistant_start", "special_tokens", "prefill", "roles", "content"),
    *("tool_calls", "tool_results", "tool_schemas", "wording", "reasoning", "purity", "equal_shapes"),
    *("prefix", "leaks", "injection", "vocabulary", "loaders", "batches", "loss_mask", "media", "layout"),
    *("pairing", "token_settings", "configs", "placeholders"),
    *("adapter", "labels", "served", "served_markers", "engines", "parsers"),
)


@cache
def by_topic() -> dict[str, list[Property]]:
    modules = {topic: import_module(f"chatfuzz.properties.{topic}") for topic in TOPICS}
    return {
        topic: [
            p
            for p in vars(module).values()
            if isinstance(p, Property) and p.check.__module__ == module.__name__
        ]
        for topic, module in modules.items()
    }


@cache
def built_in() -> tuple[Property, ...]:
    return tuple(chain.from_iterable(by_topic().values()))
