"""Build a tokenizer from a GGUF vocabulary. It splits text as llama.cpp does.

This serves where llama.cpp is not installed. It takes only the kinds that the tests compare with llama.cpp.
"""

from __future__ import annotations

import re
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from chatfuzz.loading.gguf_markers import CONTROL, NORMAL, UNKNOWN, USER_DEFINED, types_by_text

_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# Unlike the makers' own patterns, llama.cpp's know the case of ASCII letters alone, and take ~ for no symbol.
_UPPER, _LOWER = r"[\p{L}&&[^a-z]]", r"[\p{L}&&[^A-Z]]"
_SIGN = r"[\p{P}\p{S}&&[^~]]"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"


def _words(digits: str, letters: str = r"\p{L}") -> str:
    return rf"{_SUFFIX}|{_LEAD}[{letters}]+|{digits}| ?[^\s{letters}\p{{N}}]+[\r\n]*|{_SPACE}"


def _cased_words(digits: str, suffix: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACE}"


# A GGUF file only names its pre-tokenizer. Each row: names, the patterns that split text in turn, and
# whether a word that is in the vocabulary skips the merges.
# Releases of llama.cpp disagree on glm4 and pixtral.
_ROWS = [
    ("llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2", [_words(_DIGITS)], True),
    ("smaug-bpe dbrx chatglm-bpe", [_words(_DIGITS)], False),
    ("qwen2 deepseek-r1-qwen stablelm2 hunyuan", [_words(_DIGIT)], False),
    ("qwen35", [_words(_DIGIT, r"\p{L}\p{M}")], False),
    ("gpt-2 phi-2 mpt olmo jais", [_GPT2], False),
    ("smollm starcoder refact command-r codeshell exaone", [_DIGIT, _GPT2], False),
    ("tekken", [_cased_words(_DIGIT)], True),
    ("gpt-4o llama4 minimax-m2", [_cased_words(_DIGITS, f"{_SUFFIX}?")], False),
    (
        "deepseek-v3 hunyuan-dense",
        [
            _DIGITS,
            "[\u4e00-\u9fa5\u3040-\u30ff]+",
            rf"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n\p{{L}}{_SIGN}]?[\p{{L}}\p{{M}}]+| ?{_SIGN}+[\r\n]*|{_SPACE}",
        ],
        False,
    ),
]
PRE_TOKENIZERS = {name: (patterns, whole) for names, patterns, whole in _ROWS for name in names.split()}


class Unsupported(Exception):
    """The vocabulary's IDs cannot be reproduced with certainty."""


def build(metadata: dict[str, Any], model_name: object, special_tokens: dict[str, str]) -> Tokenizer:
    kind = metadata.get("ggml.model", b"none").decode()
    if kind not in ("gpt2", "llama"):
        raise Unsupported(f"its tokenizer is of the kind {kind!r}, which only llama.cpp knows")
    if isinstance(model_name, bytes) and re.search(rb"phi-?3|modern-bert", model_name, re.IGNORECASE):
        raise Unsupported("for a model of this name, llama.cpp changes how markers treat white space")
    tokens = [token.decode() for token in metadata["ggml.tokens"]]
    types = metadata.get("ggml.token_type") or [NORMAL] * len(tokens)
    vocabulary = {token: number for number, token in enumerate(tokens)}
    if kind == "gpt2":
        backend = _byte_level(metadata, vocabulary)
    else:
        backend = _sentencepiece(metadata, vocabulary, types, special_tokens.get("unk_token"))
    by_text = types_by_text(vocabulary)
    typed = ((token, by_text.get(token, type_)) for token, type_ in zip(tokens, types, strict=True))
    backend.add_tokens(
        [
            AddedToken(token, normalized=False, special=type_ != USER_DEFINED)
            for token, type_ in typed
            if type_ in (UNKNOWN, CONTROL, USER_DEFINED)
        ]
    )
    # Of the files that do not say, SentencePiece ones and those that skip merges get a BOS in llama.cpp.
    usual = kind == "llama" or PRE_TOKENIZERS[metadata["ggml.pre"].decode()][1]
    added = {
        name: special_tokens[f"{name}_token"]
        for name, default in (("bos", usual), ("eos", False))
        if metadata.get(f"ggml.add_{name}_token", default) and f"{name}_token" in special_tokens
    }
    backend.post_processor = processors.TemplateProcessing(
        single=[piece for piece in ("bos", "$A", "eos") if piece == "$A" or piece in added],
        special_tokens=[{"id": name, "ids": [vocabulary[t]], "tokens": [t]} for name, t in added.items()],
    )
    return backend


def _byte_level(metadata: dict[str, Any], vocabulary: dict[str, int]) -> Tokenizer:
    name = metadata.get("ggml.pre", b"").decode()
    if name not in PRE_TOKENIZERS:
        raise Unsupported(
            f"its pre-tokenizer {name!r} is unknown to chatfuzz" if name else "it names no pre-tokenizer"
        )
    patterns, whole_words = PRE_TOKENIZERS[name]
    merges = [tuple(merge.decode().split(" ")) for merge in metadata["ggml.merges"]]
    backend = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=whole_words))
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    backend.decoder = decoders.ByteLevel()
    return backend


def _sentencepiece(
    metadata: dict[str, Any], vocabulary: dict[str, int], types: list[int], unknown: str | None
) -> Tokenizer:
    scores = metadata["ggml.scores"]
    pieces = {token: scores[number] for token, number in vocabulary.items() if types[number] == NORMAL}
    if len(set(pieces.values())) < 2:
        raise Unsupported("its SentencePiece vocabulary has no scores")
    # SentencePiece joins the pair with the best score, and the leftmost of equals. Equal scores are found
    # among runs of spaces, where the leftmost pair is the one with the longest left side.
    ranked = sorted(
        (-score, -cut, piece[:cut], piece[cut:])
        for piece, score in pieces.items()
        for cut in range(1, len(piece))
        if piece[:cut] in pieces and piece[cut:] in pieces
    )
    merges = [(left, right) for _, _, left, right in ranked]
    backend = Tokenizer(models.BPE(vocabulary, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True))
    encode: list[Any] = [normalizers.Replace(" ", "▁")]
    decode: list[Any] = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if metadata.get("ggml.add_space_prefix", True):
        encode.insert(0, normalizers.Prepend("▁"))
        decode.append(decoders.Strip(" ", 1, 0))
    backend.normalizer = normalizers.Sequence(encode)
    backend.decoder = decoders.Sequence(decode)
    return backend
