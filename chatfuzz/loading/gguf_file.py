"""A GGUF file as a source."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.loading.files import check_template, stamp
from chatfuzz.loading.gguf_choice import first_part
from chatfuzz.loading.gguf_header import NAME, Header, read_header
from chatfuzz.loading.gguf_markers import CONTROL, types_by_text
from chatfuzz.loading.llamacpp import VARIABLE, Guest, Stopped, find_library
from chatfuzz.loading.parts import Templates, Vocabulary
from chatfuzz.loading.quiet import import_transformers, quiet
from chatfuzz.loading.tokenizer import KEPT_TOKENIZERS, special_tokens_of, wrap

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

    @classmethod
    def holding(cls, path: Path) -> GgufFile:
        """The file with the metadata of the model that `path` is a part of."""
        return cls(first_part(path, _header(path, stamp(path))))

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
        return _vocabulary(self.path, stamp(self.path), find_library())


@lru_cache(1)
def _header(path: Path, _stamp: object) -> Header:
    return read_header(path)


@lru_cache(KEPT_TOKENIZERS)
def _vocabulary(path: Path, _stamp: object, library: str | None) -> Vocabulary:
    """By the installed llama.cpp, or else by its rules where those are known, or else as text alone."""
    from chatfuzz.loading.gguf_tokenizer import Unsupported, build

    header = _header(path, _stamp)
    metadata = header.metadata
    if metadata.get("ggml.model") == b"llama":
        metadata = _SENTENCEPIECE_IDS | metadata
    listed = metadata.get("ggml.tokens")
    listed = listed if isinstance(listed, list) and all(isinstance(t, bytes) for t in listed) else []
    tokens = [token.decode(errors="replace") for token in listed]
    ids = {
        key.removeprefix("ggml.").removesuffix("_token_id"): number
        for key, number in metadata.items()
        if key.endswith("_token_id") and isinstance(number, int) and 0 <= number < len(tokens)
    }
    special = {f"{name}_token": tokens[ids[key]] for name, key in _SPECIAL.items() if key in ids}
    files = {path.name: path}
    notes: tuple[str, ...] = ()
    if library is not None and tokens:
        try:
            return _by_llamacpp(Guest(library, header.excerpt), path, listed, special)
        except Stopped as error:
            notes = (f"The llama.cpp in {library} cannot load {path.name}: {error}.",)
    types = types_by_text(tokens)
    stops = {number for number, token in enumerate(tokens) if types.get(token) == CONTROL}
    stop_ids = frozenset(stops | {ids[name] for name in ("eos", "eot", "eom") if name in ids}) or None
    try:
        backend = build(metadata, header.general.get(NAME), special)
    except MemoryError:
        raise
    except Exception as error:
        # The tokenizers library raises a bare Exception for a vocabulary that contradicts itself.
        why = error if isinstance(error, Unsupported) else f"its vocabulary is incomplete ({error!r:.200})"
        install = f"Install llama.cpp or set {VARIABLE}, or give" if library is None and tokens else "Give"
        note = (
            f"Only the text of {path.name} is checked: {why}. {install} the original model with --tokenizer."
        )
        return Vocabulary(special if tokens else dict(STAND_INS), None, files, stop_ids, {}, (*notes, note))
    return Vocabulary(special, wrap(backend, special), files, stop_ids, notes=notes)


def _by_llamacpp(guest: Guest, path: Path, listed: list[bytes], special: dict[str, str]) -> Vocabulary:
    import_transformers()
    with quiet():
        from chatfuzz.loading.llamacpp_tokenizer import LlamaCppTokenizer

        # Each token keeps a name of its own, even one that is not UTF-8.
        tokens = [token.decode(errors="backslashreplace") for token in listed]
        tokenizer = LlamaCppTokenizer(guest, path.name, tokens, special)
    note = f"The IDs and stop tokens of {path.name} are those of the installed llama.cpp."
    stop_ids = tokenizer.stop_ids or None
    return Vocabulary(special_tokens_of(tokenizer), tokenizer, {path.name: path}, stop_ids, notes=(note,))
