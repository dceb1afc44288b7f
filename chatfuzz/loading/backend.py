"""The native tokenizer inside transformers' own, asked directly where that is known to give the same."""

from __future__ import annotations

import json
import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from chatfuzz.loading.tokenizer import Encoder, FileEncoder, RawEncoder

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_COMPARED = 32
"""So many prompts must get the same from `apply_chat_template` and from the backend."""
_WORTH_COMPARING = 1_000_000
"""After so many characters, comparing two loaded tokenizers costs less than going on encoding with both."""
_STEPS = ("added_tokens", "normalizer", "pre_tokenizer")
_MODEL = ',\n  "model": {'
"""How the last and by far the longest entry starts in a file that `tokenizers` has saved."""


def is_stock(tokenizer: PreTrainedTokenizerBase) -> bool:
    """A fast tokenizer that sanitises nothing, and whose class leaves templates and encoding alone."""
    names = ("apply_chat_template", "__call__", "encode", "pad", "decode", "_decode")
    return (
        tokenizer.is_fast
        and type(tokenizer).__module__.startswith("transformers.")
        and all(getattr(tokenizer, n).__module__.startswith("transformers.tokenization_utils") for n in names)
        and not getattr(tokenizer, "sanitize_control_tokens", False)
    )


class Backend:
    """For a stock tokenizer."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.trusted = False
        self._tokenizer = tokenizer
        self._agreed = self._characters = 0
        self._encoded = lru_cache(8)(self._encode)
        self._is_file: dict[tuple[Encoder, bool], bool] = {}

    def compare(self, text: str, ids: list[int], decoded: str) -> None:
        """Take note of what transformers gives for a prompt. One disagreement ends the matter."""
        if self._agreed >= 0:
            self._agreed = self._agreed + 1 if (ids, decoded) == (self.encode(text), self.decode(ids)) else -1
            self.trusted = self._agreed >= _COMPARED

    def encode(self, text: str) -> list[int]:
        return list(self._encoded(text))

    def _encode(self, text: str) -> Any:
        native = self._tokenizer.backend_tokenizer
        if native.truncation or native.padding or native.encode_special_tokens:
            return self._tokenizer.encode(text, add_special_tokens=False)  # It sets these anew for each call.
        return native.encode_batch_fast([text], add_special_tokens=False)[0].ids

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=False))

    def ids_of_start(self, start: str, text: str, ids: list[int]) -> list[int] | None:
        """The IDs of a text's start from those of the whole, if a control token stands near its end.

        A tokenizer first splits at those, and encodes each piece by itself.
        """
        found = self._splitters[1].findall(start[-200:]) if self.trusted else ()
        if not found or ids.count(number := self._splitters[0][found[-1]]) != text.count(found[-1]):
            return None
        place = -1
        for _ in range(start.count(found[-1])):
            place = ids.index(number, place + 1)
        rest = self.encode(start[start.rindex(found[-1]) :])
        return ids[:place] + rest if rest[:1] == [number] else None

    @cached_property
    def _splitters(self) -> tuple[dict[str, int], re.Pattern[str]]:
        added = self._tokenizer.added_tokens_decoder.items()
        plain = {t.content: n for n, t in added if t.content.strip() and not (t.normalized or t.single_word)}
        return plain, re.compile("|".join(map(re.escape, sorted(plain, key=len, reverse=True))) or "(?!)")

    def is_the_file(self, encoder: Encoder, characters: int) -> bool:
        """Whether each step from text to IDs is known to be that of a `tokenizer.json`, which is about to get
        so many more characters. At first the file is only read; it is compared as loaded once that pays."""
        self._characters += characters
        if not isinstance(encoder, FileEncoder) or self._tokenizer.split_special_tokens:
            return False
        for loaded in (False, True) if self._characters > _WORTH_COMPARING else (False,):
            if (encoder, loaded) not in self._is_file:
                ours = self._tokenizer.backend_tokenizer.to_str(pretty=True)
                self._is_file[encoder, loaded] = _same_steps(ours, _saved(encoder, loaded))
            if self._is_file[encoder, loaded]:
                return True
        return False


def _saved(encoder: FileEncoder, loaded: bool) -> str:
    raw = encoder.loaded() if loaded else None
    return (
        raw.backend.to_str(pretty=True)
        if isinstance(raw, RawEncoder)
        else encoder.path.read_text("utf-8", "replace")
    )


def _same_steps(ours: str, theirs: str) -> bool:
    (our_head, _, our_model), (their_head, _, their_model) = ours.partition(_MODEL), theirs.partition(_MODEL)
    if not our_model or our_model != their_model.rstrip():
        return False
    first, second = (json.loads(f"{head}}}") for head in (our_head, their_head))
    return all(first.get(step) == second.get(step) for step in _STEPS)
