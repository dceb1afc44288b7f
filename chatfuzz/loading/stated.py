"""What each JSON file of a model states about its tokens. Different programs believe different files."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from chatfuzz.loading.files import read_json, reading

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
TOKEN_MAP = "special_tokens_map.json"
ADDED = "added_tokens.json"
MODEL = "config.json"
GENERATION = "generation_config.json"
PROCESSOR = "processor_config.json"
STATING = (TOKENIZER, CONFIG, TOKEN_MAP, ADDED, MODEL, GENERATION, PROCESSOR)

_NAMES_A_TOKEN = re.compile(r"(\w+?)_token(_id|_index)?")
_HEAD_BYTES = 2 << 20


@dataclass(frozen=True)
class Stated:
    settings: dict[str, Any] = field(default_factory=dict)
    """The file's entries. Those of a model's language part stand in for any that the top level lacks."""
    added: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The added tokens by their text, each with its `id` and whichever flags the file gives."""

    @property
    def tokens(self) -> dict[str, list[str | int]]:
        """The texts or IDs that it names, by their use: `eos` for `eos_token` and for `eos_token_id`."""
        named: dict[str, list[str | int]] = {}
        for key, value in (self.settings | _object(self.settings.get("extra_special_tokens"))).items():
            if match := _NAMES_A_TOKEN.fullmatch(key):
                values = value if isinstance(value, list) else [_object(value).get("content", value)]
                form = int if match[2] else str
                named.setdefault(match[1], []).extend(v for v in values if type(v) is form and v != "")
        return {use: values for use, values in named.items() if values}


def stated_in(name: str, path: Path) -> Stated:
    """Entries of an unexpected form are passed over: transformers accepts the file, or never reads it."""
    content = _before_the_vocabulary(path) if name == TOKENIZER else read_json(path)
    if name == ADDED:
        return Stated(added={text: {"id": number} for text, number in content.items()})
    entries = content.get("added_tokens")
    entries = list(map(_object, entries)) if isinstance(entries, list) else []
    for number, entry in _object(content.get("added_tokens_decoder")).items():
        entries.append(_object(entry) | {"id": int(number) if number.isdecimal() else None})
    added = {entry["content"]: entry for entry in entries if isinstance(entry.get("content"), str)}
    stated = {key: value for key, value in content.items() if value is not None and key != "model"}
    return Stated(_object(content.get("text_config")) | stated, added)


def _before_the_vocabulary(path: Path) -> dict[str, Any]:
    """The library writes a tokenizer's settings first, so tens of megabytes seldom need parsing."""
    with reading(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    with suppress(ValueError):
        content = _object(from_json(head, allow_partial=True))
        settings = {"truncation", "padding", "added_tokens", "post_processor"}
        if settings <= set(list(content)[:-1]):
            return content
    return read_json(path)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
