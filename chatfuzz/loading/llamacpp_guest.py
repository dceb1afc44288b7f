"""Serve one vocabulary of llama.cpp's library over a pipe: `python llamacpp_guest.py LIBRARY FILE`.

llama.cpp aborts on a vocabulary that it dislikes, so it gets a process of its own. That process imports only
the standard library, and ends when its input does.
"""

from __future__ import annotations

import ctypes
import json
import sys
from ctypes import c_bool, c_char_p, c_int32, c_uint64, c_void_p
from typing import Any

_UNKNOWN, _CONTROL, _USER_DEFINED = 1, 8, 16


class _Parameters(ctypes.Structure):
    """`llama_model_params`, with room to spare: its members change from release to release."""

    _fields_ = (("words", c_uint64 * 64),)


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "llama_model_default_params": (_Parameters,),
    "llama_model_load_from_file": (c_void_p, c_char_p, _Parameters),
    "llama_model_get_vocab": (c_void_p, c_void_p),
    "llama_vocab_n_tokens": (c_int32, c_void_p),
    "llama_vocab_bos": (c_int32, c_void_p),
    "llama_vocab_eos": (c_int32, c_void_p),
    "llama_vocab_get_attr": (c_int32, c_void_p, c_int32),
    "llama_vocab_is_eog": (c_bool, c_void_p, c_int32),
    "llama_tokenize": (c_int32, c_void_p, c_char_p, c_int32, c_void_p, c_int32, c_bool, c_bool),
    "llama_token_to_piece": (c_int32, c_void_p, c_int32, c_char_p, c_int32, c_int32, c_bool),
}


class _Vocabulary:
    def __init__(self, library: str, file: str) -> None:
        self.llama = llama = ctypes.CDLL(library)
        for name, (returned, *arguments) in _SIGNATURES.items():
            function = getattr(llama, name)
            function.restype, function.argtypes = returned, arguments
        parameters = llama.llama_model_default_params()
        # The structure ends in null pointers and then its switches, some of them on, with `vocab_only` first.
        # The file has no tensors, so it cannot load if this sets anything else.
        switches = next(n for n in range(5, 64) if parameters.words[n])
        ctypes.memset(ctypes.addressof(parameters) + 8 * switches, 1, 1)
        model = llama.llama_model_load_from_file(file.encode(), parameters)
        if not model:
            sys.exit(1)
        self.handle = llama.llama_model_get_vocab(model)
        self.pieces: dict[int, bytes] = {}

    def describe(self) -> dict[str, Any]:
        llama, handle = self.llama, self.handle
        numbers = range(llama.llama_vocab_n_tokens(handle))
        attributes = ((number, llama.llama_vocab_get_attr(handle, number)) for number in numbers)
        return {
            "added": [pair for pair in attributes if pair[1] & (_UNKNOWN | _CONTROL | _USER_DEFINED)],
            "stops": [number for number in numbers if llama.llama_vocab_is_eog(handle, number)],
            "bos": llama.llama_vocab_bos(handle),
            "eos": llama.llama_vocab_eos(handle),
        }

    def encode(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        data = text.encode(errors="surrogatepass")
        room = len(data) + 8
        while True:
            ids = (c_int32 * room)()
            count = self.llama.llama_tokenize(
                self.handle, data, len(data), ids, room, add_special, parse_special
            )
            if count >= 0:
                return ids[:count]
            room = -count

    def decode(self, ids: list[int]) -> str:
        """Piece by piece, as the server writes an answer."""
        for number in set(ids) - self.pieces.keys():
            size = -self.llama.llama_token_to_piece(self.handle, number, None, 0, 0, True)
            piece = ctypes.create_string_buffer(size)
            self.llama.llama_token_to_piece(self.handle, number, piece, size, 0, True)
            self.pieces[number] = piece.raw
        return b"".join(map(self.pieces.__getitem__, ids)).decode(errors="replace")


def main() -> None:
    vocabulary = _Vocabulary(*sys.argv[1:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(vocabulary, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
