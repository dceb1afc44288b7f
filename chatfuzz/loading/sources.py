"""Resolve a source to a bundle."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.loading.bundle import Bundle


def load(source: str, *, tokenizer: str | None = None, template: str | None = None) -> Bundle:
    if source.endswith(".jinja"):
        return Bundle(source, {"default": Path(source).read_text(encoding="utf-8")})
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(source)
    return Bundle(source, {"default": loaded.chat_template}, loaded.special_tokens_map, loaded)
