"""Load a tokenizer through transformers, and the same vocabulary through other libraries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.files import head_of, read_json, refuse_bom, stamp
from chatfuzz.loading.internals import silence_length_warning
from chatfuzz.loading.quiet import import_transformers, quiet

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerBase

Encoder = Callable[[str], list[int]]

KEPT_TOKENIZERS = 2
"""How many stay loaded in a process. A large one takes hundreds of megabytes."""


def load_tokenizer(
    path: Path, files: list[Path], *, repository: str | None = None, trust_remote_code: bool = False
) -> PreTrainedTokenizerBase:
    """The tokenizer of a folder or a `tokenizer.json`. It is shared until one of `files` changes."""
    return _load(path, tuple((file, stamp(file)) for file in files), repository, trust_remote_code)


@lru_cache(KEPT_TOKENIZERS)
def _load(
    path: Path, stamps: tuple[tuple[Path, object], ...], repository: str | None, trust_remote_code: bool
) -> PreTrainedTokenizerBase:
    import_transformers()
    try:
        with quiet():
            return _without_length_warning(_from_pretrained(path, repository, trust_remote_code))
    except MemoryError:
        raise
    except Exception as error:
        # transformers seldom says which file it could not read.
        for file, _ in stamps:
            head_of(file)
            if file.suffix == ".json":
                read_json(file)
                refuse_bom(file)
        name = repository or path
        if not trust_remote_code and "trust_remote_code" in str(error):
            raise SourceError(
                f"{name}: its tokenizer needs the model's own Python code, which was not run. "
                "Read that code and pass --trust-remote-code, or give another tokenizer with --tokenizer."
            ) from None
        cause = " ".join(str(error).split())[:300]
        raise SourceError(
            f"{name}: transformers cannot load the tokenizer ({type(error).__name__}: {cause}). "
            "Check that its files are complete, or give another tokenizer with --tokenizer."
        ) from error


def _from_pretrained(path: Path, repository: str | None, trust_remote_code: bool) -> Any:
    import transformers

    if path.is_file():
        return transformers.PreTrainedTokenizerFast(tokenizer_file=str(path))
    name = str(path)
    # False, unlike the default, never asks at the terminal.
    options: dict[str, Any] = {"trust_remote_code": trust_remote_code}
    if not transformers.__version__.startswith("4."):
        # With mistral-common installed, transformers may pick a backend that ignores Jinja templates.
        options["mistral_format"] = False
        # transformers corrects the tokenizer class of some repositories by their name. Without the network
        # it can load by name only those that have both of these files.
        usual = all((path / file).exists() for file in ("config.json", "tokenizer.json"))
        if repository and usual and not trust_remote_code:
            name = repository
            options |= {"revision": path.name, "local_files_only": True}
    return transformers.AutoTokenizer.from_pretrained(name, **options)


def wrap(backend: Tokenizer, special_tokens: dict[str, str]) -> PreTrainedTokenizerBase:
    import_transformers()
    from transformers import PreTrainedTokenizerFast

    with quiet():
        return PreTrainedTokenizerFast(tokenizer_object=backend, **special_tokens)


def _without_length_warning(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """Long prompts are made on purpose, and never reach a model."""
    silence_length_warning(tokenizer)
    return tokenizer


def special_tokens_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, str]:
    return {name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)}


def encoders_of(files: dict[str, Path]) -> dict[str, Encoder]:
    encoders: dict[str, Encoder] = {}
    if "tokenizer.json" in files:
        encoders["tokenizer.json"] = FileEncoder(RawEncoder, files["tokenizer.json"])
    if name := sentencepiece_file(files):
        encoders[name] = FileEncoder(_sentencepiece, files[name])
    return encoders


def sentencepiece_file(files: dict[str, Path]) -> str | None:
    # Some models keep a tiktoken table under the same name. A SentencePiece model starts with field 1.
    return next((n for n, path in files.items() if ".model" in n and head_of(path).startswith(b"\n")), None)


def sentencepiece_pieces(path: Path) -> dict[str, int]:
    from sentencepiece import SentencePieceProcessor

    with _undamaged(path):
        model = SentencePieceProcessor(model_file=str(path))
    return {model.id_to_piece(number): number for number in range(model.get_piece_size())}


class FileEncoder:
    """It loads its file on first use."""

    def __init__(self, build: Callable[[Path], Encoder], path: Path) -> None:
        self.path = path
        self.loaded = cache(partial(_build, build, path, stamp(path)))

    def __call__(self, text: str) -> list[int]:
        return self.loaded()(text)


@lru_cache(KEPT_TOKENIZERS)
def _build(build: Callable[[Path], Encoder], path: Path, _stamp: object) -> Encoder:
    with _undamaged(path):
        return build(path)


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SourceError(f"{path}: is damaged ({error}). Download it again.") from error


class RawEncoder:
    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        self.backend = Tokenizer.from_file(str(path))
        # These have a property of their own, and would hide every other difference.
        self.backend.no_truncation()
        self.backend.no_padding()

    def __call__(self, text: str) -> list[int]:
        ids: list[int] = self.backend.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return ids


def _sentencepiece(path: Path) -> Encoder:
    from sentencepiece import SentencePieceProcessor

    encoder: Encoder = SentencePieceProcessor(model_file=str(path)).encode
    return encoder
