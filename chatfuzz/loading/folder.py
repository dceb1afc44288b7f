"""A model folder, read by transformers' rules."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.files import MAX_TEMPLATE_BYTES, read_json, read_text, reading
from chatfuzz.loading.parts import Templates, Vocabulary
from chatfuzz.loading.single_files import bare_vocabulary, special_tokens_in, templates_in
from chatfuzz.loading.tokenizer import encoders_of, load_tokenizer, special_tokens_of

CONFIG = "tokenizer_config.json"
_DEFAULT = "chat_template.jinja"
_PROCESSOR = "chat_template.json"
_GENERATION = "generation_config.json"
_TOKEN_MAP = "special_tokens_map.json"

_TEMPLATE = re.compile(r"chat_template\.jinja|additional_chat_templates/([^/\\]+)\.jinja")
_VOCABULARY = re.compile(
    r"tokenizer(\.[\d.]+)?\.json|tekken\.json|vocab\.(json|txt)|merges\.txt|[\w.-]+\.tiktoken"
    r"|(tokenizer|tiktoken|spiece|spm|sentencepiece(\.bpe)?)\.model(\.v\w+)?"
)
_CONFIGS = {CONFIG, _PROCESSOR, _GENERATION, _TOKEN_MAP, "added_tokens.json", "config.json"}
_CODE = re.compile(r"\w+\.py")


def is_artifact(name: str, *, code: bool) -> bool:
    """Whether a file of a model can shape its prompts. Nothing else is downloaded or read."""
    patterns = (_TEMPLATE, _VOCABULARY, _CODE) if code else (_TEMPLATE, _VOCABULARY)
    return name in _CONFIGS or any(pattern.fullmatch(name) for pattern in patterns)


@dataclass(frozen=True)
class Folder:
    path: Path
    trust_remote_code: bool = False
    repository: str | None = None
    """Set where the folder is a snapshot in the Hub's cache."""

    @cached_property
    def files(self) -> dict[str, Path]:
        with reading(self.path):
            paths = sorted([*self.path.iterdir(), *self.path.glob("additional_chat_templates/*")])
        named = {path.relative_to(self.path).as_posix(): path for path in paths}
        return {name: path for name, path in named.items() if is_artifact(name, code=self.trust_remote_code)}

    def templates(self) -> Templates:
        stored: dict[str, dict[str, str]] = {}
        in_jinja: dict[str, str] = {}
        for name, path in self.files.items():
            if match := _TEMPLATE.fullmatch(name):
                # transformers puts a byte order mark into the prompt, so it must stay to be found.
                stored[name] = {match[1] or "default": read_text(path, MAX_TEMPLATE_BYTES, keep_bom=True)}
            elif name in (CONFIG, _PROCESSOR):
                stored[name] = templates_in(read_json(path), path)
        for name in sorted(filter(_TEMPLATE.fullmatch, stored), key=lambda name: name != _DEFAULT):
            in_jinja |= stored[name]
        named = in_jinja or stored.get(CONFIG, {})
        notes = []
        if not named and stored.get(_PROCESSOR):
            named = stored[_PROCESSOR]
            notes.append(
                f"The template is only in {_PROCESSOR}, which processors read and tokenizers do not."
            )
        if any(text.startswith("\ufeff") for text in in_jinja.values()):
            notes.append(
                "The template starts with a byte order mark, which transformers puts into the prompt."
            )
        return Templates(
            named if any(named.values()) else {},
            {name: self.files[name] for name, found in stored.items() if found},
            {name: found["default"] for name, found in stored.items() if "default" in found},
            tuple(notes),
        )

    def vocabulary(self) -> Vocabulary:
        files = {n: path for n, path in self.files.items() if n != _PROCESSOR and not _TEMPLATE.fullmatch(n)}
        if not any(map(_VOCABULARY.fullmatch, files)):
            # The two files may each name some of the tokens.
            named = {name: value for name, value in self._json(_TOKEN_MAP).items() if value}
            config = self._json(CONFIG)
            merged = named | config if "added_tokens_decoder" in config else config | named
            note = "There is no vocabulary file beside the template, so only text is checked."
            return Vocabulary(special_tokens_in(merged), None, files, self._stop_ids(), notes=(note,))
        if list(files) == ["tokenizer.json"]:
            return bare_vocabulary(files["tokenizer.json"])
        tokenizer = load_tokenizer(
            self.path,
            list(self.files.values()),
            repository=self.repository,
            trust_remote_code=self.trust_remote_code,
        )
        return Vocabulary(
            special_tokens_of(tokenizer), tokenizer, files, self._stop_ids(), encoders_of(files)
        )

    def _json(self, name: str) -> dict[str, Any]:
        return read_json(self.files[name]) if name in self.files else {}

    def _stop_ids(self) -> frozenset[int] | None:
        stated = self._json(_GENERATION).get("eos_token_id")
        if stated is None:
            return None
        ids = stated if isinstance(stated, list) else [stated]
        if not all(type(number) is int for number in ids):
            raise SourceError(
                f'{self.files[_GENERATION]}: "eos_token_id" has the wrong form. Make it a list of IDs.'
            )
        return frozenset(ids)
