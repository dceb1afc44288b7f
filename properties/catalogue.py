"""The built-in properties, in the order in which they run."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from chatfuzz.properties.base import Property

# A finding that only echoes another's cause is dropped, so the topics that name causes best come first.
TOPICS = (
    *("rendering", "parity", "turns", "assistant_start", "special_tokens", "prefill", "roles", "content"),
    *("tool_calls", "tool_results", "tool_schemas", "reasoning", "purity", "equal_shapes", "prefix"),
    *("injection", "vocabulary", "loaders", "batches", "loss_mask", "media", "layout"),
    *("adapter", "engines", "parsers"),
)


@cache
def built_in() -> tuple[Property, ...]:
    modules = (import_module(f"chatfuzz.properties.{topic}") for topic in TOPICS)
    found = {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Property)
    }
    return tuple(found.values())
