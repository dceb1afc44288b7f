"""llama.cpp's own tokenizer behind transformers' interface, so that `apply_chat_template` runs on it."""

from __future__ import annotations

from typing import Any

from tokenizers import AddedToken
from transformers import PreTrainedTokenizer

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.llamacpp import Guest, Stopped

_UNKNOWN, _CONTROL, _LSTRIP, _RSTRIP = 1, 8, 128, 256


class LlamaCppTokenizer(PreTrainedTokenizer):
    def __init__(self, guest: Guest, name: str, tokens: list[str], special_tokens: dict[str, str]) -> None:
        self._guest, self._name, self._tokens = guest, name, tokens
        self._ids = {token: number for number, token in enumerate(tokens)}
        facts = guest.ask("describe")
        self.stop_ids = frozenset(facts["stops"])
        # llama.cpp has defaults for a file that names neither.
        ends = {f"{end}_token": tokens[facts[end]] for end in ("bos", "eos") if 0 <= facts[end] < len(tokens)}
        probe = guest.ask("encode", "a", False, False)
        self._adds_space = guest.ask("decode", probe) == " a"
        self._before, self._after = _around(probe, guest.ask("encode", "a", True, False))
        added = {
            number: AddedToken(
                tokens[number],
                special=bool(attributes & (_UNKNOWN | _CONTROL)),
                lstrip=bool(attributes & _LSTRIP),
                rstrip=bool(attributes & _RSTRIP),
                normalized=False,
            )
            for number, attributes in facts["added"]
        }
        super().__init__(**(special_tokens | ends), added_tokens_decoder=added)  # type: ignore[no-untyped-call]
        # transformers makes every token that has a name special. To llama.cpp it is what its type says.
        self._added_tokens_decoder = added

    @property
    def vocab_size(self) -> int:
        return len(self._tokens)

    def __len__(self) -> int:
        return len(self._tokens)

    def get_vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def tokenize(self, text: str, *_: Any, **options: Any) -> list[str]:
        ids = self._ask("encode", text, False, not options.get("split_special_tokens"))
        return [self._tokens[number] for number in ids]

    def build_inputs_with_special_tokens(self, ids: list[int], pair: list[int] | None = None) -> list[int]:
        return [*self._before, *ids, *(pair or ()), *self._after]

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        return list(map(self._ids.get, tokens)) if isinstance(tokens, list | tuple) else self._ids.get(tokens)

    def _convert_token_to_id(self, token: str) -> int | None:
        return self._ids.get(token)

    def _convert_id_to_token(self, index: int) -> str:
        return self._tokens[index]

    def _decode(
        self, token_ids: int | list[int], skip_special_tokens: bool = False, *_: Any, **__: Any
    ) -> str:
        added = self._added_tokens_decoder
        ids = [token_ids] if isinstance(token_ids, int) else token_ids
        ids = [n for n in ids if 0 <= n < len(self._tokens)]
        ids = [n for n in ids if not (skip_special_tokens and n in added and added[n].special)]
        text: str = self._ask("decode", ids)
        return text.removeprefix(" ") if self._adds_space else text

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return self._guest.ask(method, *arguments)
        except Stopped as error:
            raise SourceError(
                f"{self._name}: llama.cpp crashed on a text ({error}). "
                "Try a newer llama.cpp, or give the original model with --tokenizer."
            ) from None


def _around(inner: list[int], whole: list[int]) -> tuple[list[int], list[int]]:
    start = next((n for n in range(len(whole)) if whole[n : n + len(inner)] == inner), 0)
    return whole[:start], whole[start + len(inner) :]
