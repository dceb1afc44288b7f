"""A model folder, read by transformers' rules."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.bundle import same_template
from chatfuzz.loading.files import MAX_TEMPLATE_BYTES, read_json, read_text, reading
from chatfuzz.loading.gguf_choice import models_among
from chatfuzz.loading.packaging import Packaging
from chatfuzz.loading.parts import Templates, Vocabulary
from chatfuzz.loading.single_files import bare_vocabulary, special_tokens_in, templates_in
from chatfuzz.loading.stated import CONFIG, GENERATION, MODEL, PROCESSOR, STATING, TOKEN_MAP, TOKENIZER
from chatfuzz.loading.tokenizer import encoders_of, load_tokenizer, special_tokens_of

_DEFAULT = "chat_template.jinja"
_LEGACY = "chat_template.json"
_FOR_PROCESSORS = (PROCESSOR, _LEGACY)
"""Tokenizers read neither. A processor takes the first that has a template, before any Jinja file."""

_TEMPLATE = re.compile(r"chat_template\.jinja|additional_chat_templates/([^/\\]+)\.jinja")
_VOCABULARY = re.compile(
    r"tokenizer(\.[\d.]+)?\.json|tekken\.json|vocab\.(json|txt)|merges\.txt|[\w.-]+\.tiktoken"
    r"|(tokenizer|tiktoken|spiece|spm|sentencepiece(\.bpe)?)\.model(\.v\w+)?"
)
_CONFIGS = {*STATING, _LEGACY}
_CODE = re.compile(r"\w+\.py")


def is_artifact(name: str, *, code: bool) -> bool:
    """Whether a file of a model can shape its prompts. Nothing else is downloaded or read."""
    patterns = (_TEMPLATE, _VOCABULARY, _CODE) if code else (_TEMPLATE, _VOCABULARY)
    return name in _CONFIGS or any(pattern.fullmatch(name) for pattern in patterns)


def gguf_models(names: list[str]) -> list[str]:
    """The GGUF files that stand for a model: none if it has a tokenizer or a template outside them."""
    own = any(
        n in (CONFIG, *_FOR_PROCESSORS) or _TEMPLATE.fullmatch(n) or _VOCABULARY.fullmatch(n) for n in names
    )
    return [] if own else models_among(names)


@dataclass(frozen=True)
class Folder:
    path: Path
    trust_remote_code: bool = False
    repository: str | None = None
    """Set where the folder is a snapshot in the Hub's cache."""

    @cached_property
    def files(self) -> dict[str, Path]:
        return {
            name: self.path / name for name in self.names if is_artifact(name, code=self.trust_remote_code)
        }

    @property
    def names(self) -> list[str]:
        with reading(self.path):
            paths = sorted([*self.path.iterdir(), *self.path.glob("additional_chat_templates/*")])
        return [path.relative_to(self.path).as_posix() for path in paths]

    def templates(self) -> Templates:
        stored: dict[str, dict[str, str]] = {}
        in_jinja: dict[str, str] = {}
        for name, path in self.files.items():
            if match := _TEMPLATE.fullmatch(name):
                # transformers puts a byte order mark into the prompt, so it must stay to be found.
                stored[name] = {match[1] or "default": read_text(path, MAX_TEMPLATE_BYTES, keep_bom=True)}
            elif name in (CONFIG, *_FOR_PROCESSORS):
                stored[name] = templates_in(read_json(path), path)
        for name in sorted(filter(_TEMPLATE.fullmatch, stored), key=lambda name: name != _DEFAULT):
            in_jinja |= stored[name]
        named = in_jinja or stored.get(CONFIG, {})
        notes = []
        theirs = next(filter(stored.get, _FOR_PROCESSORS), None)
        if not named and (alone := _LEGACY if stored.get(_LEGACY) else theirs):
            named = stored[alone]
            notes.append(f"The template is in {alone}, which processors read and tokenizers do not.")
        copies = {name: found["default"] for name, found in stored.items() if "default" in found}
        differs = theirs in copies and not same_template(copies[theirs], named.get("default", ""))
        if any(text.startswith("\ufeff") for text in in_jinja.values()):
            notes.append(
                "The template starts with a byte order mark, which transformers puts into the prompt."
            )
        return Templates(
            named if any(named.values()) else {},
            {name: self.files[name] for name, found in stored.items() if found},
            copies,
            tuple(notes),
            {theirs: copies[theirs]} if theirs and differs else {},
        )

    def vocabulary(self) -> Vocabulary:
        files = {
            n: path
            for n, path in self.files.items()
            if n not in _FOR_PROCESSORS and not _TEMPLATE.fullmatch(n)
        }
        if not any(map(_VOCABULARY.fullmatch, files)):
            # The two files may each name some of the tokens.
            named = {name: value for name, value in self._json(TOKEN_MAP).items() if value}
            config = self._json(CONFIG)
            merged = named | config if "added_tokens_decoder" in config else config | named
            note = "There is no vocabulary file beside the template, so only text is checked."
            packaging = Packaging(self.files)
            stop_ids = self._stop_ids(packaging)
            return Vocabulary(special_tokens_in(merged), None, files, stop_ids, {}, (note,), packaging)
        if list(files) == [TOKENIZER]:
            return bare_vocabulary(files[TOKENIZER])
        tokenizer = load_tokenizer(
            self.path,
            list(self.files.values()),
            repository=self.repository,
            trust_remote_code=self.trust_remote_code,
        )
        packaging = Packaging(self.files, tokenizer)
        stop_ids, encoders = self._stop_ids(packaging), encoders_of(files)
        return Vocabulary(special_tokens_of(tokenizer), tokenizer, files, stop_ids, encoders, (), packaging)

    def _json(self, name: str) -> dict[str, Any]:
        return read_json(self.files[name]) if name in self.files else {}

    def _stop_ids(self, packaging: Packaging) -> frozenset[int] | None:
        stated = self._json(GENERATION).get("eos_token_id")
        if stated is None:
            # Generation then takes its settings from the model's config.
            named = packaging.stated[MODEL].tokens.get("eos", []) if MODEL in packaging.stated else []
            return frozenset(number for number in named if isinstance(number, int)) or None
        ids = stated if isinstance(stated, list) else [stated]
        if not all(type(number) is int for number in ids):
            raise SourceError(
                f'{self.files[GENERATION]}: "eos_token_id" has the wrong form. Make it a list of IDs.'
            )
        return frozenset(ids)
