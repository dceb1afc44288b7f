"""A GGUF file as a source."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.loading.files import check_template, stamp
from chatfuzz.loading.gguf_header import Header, read_header
from chatfuzz.loading.parts import Templates, Vocabulary
from chatfuzz.loading.tokenizer import KEPT_TOKENIZERS, wrap

# "seperator" is the format's own spelling.
_SPECIAL = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "sep": "seperator",
    "pad": "padding",
    "mask": "mask",
}
_SENTENCEPIECE_IDS = {"ggml.unknown_token_id": 0, "ggml.bos_token_id": 1, "ggml.eos_token_id": 2}


@dataclass(frozen=True)
class GgufFile:
    path: Path

    def templates(self) -> Templates:
        named = {}
        for key, value in _header(self.path, stamp(self.path)).metadata.items():
            prefix, _, name = key.partition(".")
            if prefix == "chat_template" and value:
                try:
                    named[name or "default"] = text = value.decode()
                except (AttributeError, UnicodeError):
                    raise SourceError(
                        f"{self.path}: tokenizer.{key} is not UTF-8 text. Convert it again."
                    ) from None
                check_template(text, self.path)
        copies = {self.path.name: named["default"]} if "default" in named else {}
        return Templates(named, {self.path.name: self.path}, copies)

    def vocabulary(self) -> Vocabulary:
        return _vocabulary(self.path, stamp(self.path))


@lru_cache(1)
def _header(path: Path, _stamp: object) -> Header:
    return read_header(path)


@lru_cache(KEPT_TOKENIZERS)
def _vocabulary(path: Path, _stamp: object) -> Vocabulary:
    from chatfuzz.loading.gguf_tokenizer import Unsupported, build

    metadata = _header(path, _stamp).metadata
    if metadata.get("ggml.model") == b"llama":
        metadata = _SENTENCEPIECE_IDS | metadata
    tokens = metadata.get("ggml.tokens")
    tokens = tokens if isinstance(tokens, list) and all(isinstance(t, bytes) for t in tokens) else []
    ids = {
        key.removeprefix("ggml.").removesuffix("_token_id"): number
        for key, number in metadata.items()
        if key.endswith("_token_id") and isinstance(number, int) and 0 <= number < len(tokens)
    }
    special = {
        f"{name}_token": tokens[ids[key]].decode(errors="replace")
        for name, key in _SPECIAL.items()
        if key in ids
    }
    stop_ids = frozenset(ids[name] for name in ("eos", "eot", "eom") if name in ids) or None
    files = {path.name: path}
    try:
        backend = build(metadata, special)
    except MemoryError:
        raise
    except Exception as error:
        # The tokenizers library raises a bare Exception for a vocabulary that contradicts itself.
        why = error if isinstance(error, Unsupported) else f"its vocabulary is incomplete ({error!r:.200})"
        note = f"Only the text of {path.name} is checked: {why}. Give the original model with --tokenizer."
        return Vocabulary(special if tokens else dict(STAND_INS), None, files, stop_ids, notes=(note,))
    return Vocabulary(special, wrap(backend, special), files, stop_ids)
