"""The files beside a tokenizer, read when first asked for, and where they contradict it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chatfuzz.data.damage import Damage
from chatfuzz.data.errors import SourceError
from chatfuzz.loading.files import MAX_JSON_BYTES, read_json, read_text
from chatfuzz.loading.stated import STATING, TOKENIZER, Stated, stated_in
from chatfuzz.loading.tokenizer import sentencepiece_file, sentencepiece_pieces

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_VOCAB, _MERGES = "vocab.json", "merges.txt"


class Conflict(NamedTuple):
    damage: Damage
    message: str


class Packaging:
    def __init__(self, files: dict[str, Path], tokenizer: PreTrainedTokenizerBase | None = None) -> None:
        self._files = files
        self._tokenizer = tokenizer
        self._unreadable: list[Conflict] = []

    @cached_property
    def stated(self) -> dict[str, Stated]:
        """By file name."""
        found = {}
        for name in filter(self._files.__contains__, STATING):
            try:
                found[name] = stated_in(name, self._files[name])
            except SourceError as error:
                self._unreadable.append(Conflict(Damage.UNREADABLE, str(error)))
        return found

    @cached_property
    def conflicts(self) -> list[Conflict]:
        """For each file, the first place where it gives another vocabulary than the loaded tokenizer's."""
        if self._tokenizer is None:
            return []
        found = [*self._added_tokens(self._tokenizer)]
        for name in filter(self._files.__contains__, (_VOCAB, sentencepiece_file(self._files), _MERGES)):
            assert name is not None
            try:
                found += self._merges() if name == _MERGES else self._table(name, self._tokenizer)
            except SourceError as error:
                found.append(Conflict(Damage.UNREADABLE, str(error)))
        return [*found, *self._unreadable]

    def _added_tokens(self, tokenizer: PreTrainedTokenizerBase) -> Iterator[Conflict]:
        for name, stated in self.stated.items():
            for text, entry in stated.added.items():
                number = id_of(tokenizer, text)
                if type(entry.get("id")) is int and entry["id"] != number:
                    yield _other_id(name, text, entry["id"], number)
                    break

    def _table(self, name: str, tokenizer: PreTrainedTokenizerBase) -> Iterator[Conflict]:
        """An added token may take over a spare entry, or stand past the table's end, and so is left out."""
        path = self._files[name]
        table = read_json(path) if name == _VOCAB else sentencepiece_pieces(path)
        loaded, added = tokenizer.get_vocab(), tokenizer.added_tokens_decoder
        for text, number in table.items():
            if type(number) is not int:
                return
            if loaded.get(text) != number and (text in loaded or number not in added):
                yield _other_id(name, text, number, loaded.get(text))
                return
        lacking = sorted((n, text) for text, n in loaded.items() if text not in table and n not in added)
        if lacking:
            number, text = lacking[0]
            count = f"{len(lacking):,} of the loaded tokenizer's tokens"
            yield Conflict(Damage.IDS_DIFFER, f"{name} lacks {count}, first {text!r} (ID {number}).")

    def _merges(self) -> Iterator[Conflict]:
        stored = None
        with suppress(KeyError, TypeError):
            stored = read_json(self._files[TOKENIZER])["model"]["merges"]
        if stored is None:
            return
        lines = read_text(self._files[_MERGES], MAX_JSON_BYTES).split("\n")
        listed = [line for line in lines if line and not line.startswith("#version")]
        joined = (merge if isinstance(merge, str) else " ".join(merge) for merge in stored)
        for rank, pair in enumerate(zip_longest(listed, joined), 1):
            if pair[0] != pair[1]:
                ours, theirs = ("missing" if merge is None else repr(merge) for merge in pair)
                yield Conflict(
                    Damage.MERGES_DIFFER,
                    f"Merge {rank:,} is {ours} in {_MERGES} and {theirs} in {TOKENIZER}.",
                )
                return


def id_of(tokenizer: PreTrainedTokenizerBase, token: str | int) -> int | None:
    """None for a text that is no token, where transformers gives the ID of the unknown token."""
    if isinstance(token, int):
        return token
    number = tokenizer.convert_tokens_to_ids(token)
    if not isinstance(number, int):
        return None
    return number if number != tokenizer.unk_token_id or token == tokenizer.unk_token else None


def text_of(tokenizer: PreTrainedTokenizerBase, number: int) -> str | None:
    if added := tokenizer.added_tokens_decoder.get(number):
        return str(added.content)
    return str(tokenizer.convert_ids_to_tokens(number)) if 0 <= number < len(tokenizer) else None


def _other_id(name: str, text: str, stated: int, loaded: int | None) -> Conflict:
    there = "has no such token" if loaded is None else f"gives it {loaded}"
    return Conflict(
        Damage.IDS_DIFFER, f"{name} gives {text!r} the ID {stated}, and the loaded tokenizer {there}."
    )
