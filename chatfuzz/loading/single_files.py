"""Sources that are one text file, and what a JSON config says about templates and special tokens."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.loading.files import MAX_TEMPLATE_BYTES, check_template, read_json, read_text
from chatfuzz.loading.packaging import Packaging
from chatfuzz.loading.parts import Templates, Vocabulary
from chatfuzz.loading.stated import CONFIG, PROCESSOR, TOKENIZER
from chatfuzz.loading.tokenizer import encoders_of, load_tokenizer, special_tokens_of


@dataclass(frozen=True)
class TemplateFile:
    path: Path

    def templates(self) -> Templates:
        text = read_text(self.path, MAX_TEMPLATE_BYTES)
        name = self.path.name
        return Templates({"default": text} if text.strip() else {}, {name: self.path}, {name: text})

    def vocabulary(self) -> Vocabulary:
        return Vocabulary()


class JsonFile:
    """A tokenizer config, a `chat_template.json` or a `tokenizer.json`, told apart by content."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = {path.name: path}
        self.content = read_json(path)

    def templates(self) -> Templates:
        named = templates_in(self.content, self.path)
        return Templates(named, self.files, {self.path.name: named["default"]} if "default" in named else {})

    def vocabulary(self) -> Vocabulary:
        model = self.content.get("model")
        if isinstance(model, dict) and "vocab" in model:
            return bare_vocabulary(self.path)
        tokens = special_tokens_in(self.content)
        if tokens == STAND_INS:
            return Vocabulary()
        packaging = Packaging({PROCESSOR if self.path.name == PROCESSOR else CONFIG: self.path})
        return Vocabulary(tokens, files=self.files, packaging=packaging)


def bare_vocabulary(path: Path) -> Vocabulary:
    """A `tokenizer.json` without its config."""
    tokenizer = load_tokenizer(path, [path])
    note = f"{path.name} comes without a tokenizer_config.json, so bos_token and eos_token are undefined."
    encoders = encoders_of({TOKENIZER: path})
    packaging = Packaging({TOKENIZER: path}, tokenizer)
    files = {path.name: path}
    return Vocabulary(special_tokens_of(tokenizer), tokenizer, files, None, encoders, (note,), packaging)


def templates_in(config: dict[str, Any], path: Path) -> dict[str, str]:
    entry = config.get("chat_template") or {}
    if isinstance(entry, str):
        entry = {"default": entry}
    elif isinstance(entry, list) and all(
        isinstance(e, dict) and isinstance(e.get("name"), str) for e in entry
    ):
        entry = {item["name"]: item.get("template") for item in entry}
    if not isinstance(entry, dict) or not all(isinstance(text, str) for text in entry.values()):
        raise SourceError(
            f'{path}: "chat_template" has the wrong form. '
            'Make it a string, or a list of objects with "name" and "template".'
        )
    for text in entry.values():
        check_template(text, path)
    return entry


def special_tokens_in(config: dict[str, Any]) -> dict[str, str]:
    """A token that is null stays undefined. One that is not mentioned may have a default, so it stands in."""
    extra = config.get("extra_special_tokens")
    entries = {name: value for name, value in config.items() if name.endswith("_token")}
    if isinstance(extra, dict):
        entries |= extra
    tokens = {
        name: value.get("content") if isinstance(value, dict) else value
        for name, value in (STAND_INS | entries).items()
    }
    return {name: text for name, text in tokens.items() if isinstance(text, str)}
