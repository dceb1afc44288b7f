"""Texts and vocabularies on which two readers of a GGUF file differ, if they can."""

import json
import random
from functools import cache

from tests.vocabularies import gguf_vocabulary, llama3_folder, mistral_v1_folder, qwen_folder, with_markers

PIECES = [
    *"abAB \n\t\r.,'{}1/_-#$^`~+<|>\\\"",
    *[
        "  ",
        " " * 9,
        "\r\n",
        "\n\n",
        "\u00a0",
        "\u3000",
        "\u2003",
        "\u0085",
        "\u200b",
        "\x0b",
        "\x1c",
        "\u2028",
    ],
    *["It's", "WE'LL", "'Re", "'d", "camelCase", "HTTPServer", "12345", "٣٤", "²", "Ⅷ", " the", "...", "://"],
    *[
        "Алматы",
        "ҚАЗАҚ",
        "İı",
        "ǅ",
        "é",
        "e\u0301",
        "हिन्दी",
        "ไทย",
        "你好",
        "かなカナ",
        "한글",
        "ʻ",
        "，",
        "€",
        "😀",
    ],
]


def texts(count, seed=0, more=()):
    choose = random.Random(seed)
    return ["".join(choose.choices([*PIECES, *more], k=choose.randint(1, 10))) for _ in range(count)]


@cache
def unsplit_vocabulary():
    """Byte-level merges learnt with no pre-tokenizer. They cross every boundary, so each split shows.

    One word is in the vocabulary and in no merge, which shows whether whole words skip the merges.
    """
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pairs = [first + second for first in PIECES for second in PIECES]
    trainer = trainers.BpeTrainer(vocab_size=7000, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(pairs, trainer)
    model = json.loads(backend.to_str())["model"]
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "whole"]
    return {
        "model": "gpt2",
        "tokens": [*tokens, "<|first|>", "<|last|>"],
        "token_type": [1] * len(tokens) + [3, 3],
        "merges": [" ".join(pair) for pair in model["merges"]],
        "bos_token_id": len(tokens),
        "eos_token_id": len(tokens) + 1,
    }


def _ending_with(entries, eos):
    """Many converted files name the end of a document as EOS, and leave the end of a turn to llama.cpp."""
    return entries | {"eos_token_id": entries["tokens"].index(eos)}


def _sentencepiece(*markers):
    return with_markers(gguf_vocabulary(mistral_v1_folder()), *markers)


def _phi3():
    markers = ("<|endoftext|>", "<|assistant|>", "<|system|>", "<|end|>", "<|user|>")
    return _ending_with(_sentencepiece(*markers), "<|endoftext|>")


def _gemma4():
    """Merges of whole characters, with a sign for the space and bytes for the rest."""
    markers = ("<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>')
    entries = _sentencepiece(*markers, "<|tool_response>", "<tool_response|>", "<bos>", "<eos>")
    known = set(entries["tokens"])
    cuts = ((token[:cut], token[cut:]) for token in entries["tokens"] for cut in range(1, len(token)))
    merges = [f"{left} {right}" for left, right in cuts if left in known and right in known]
    changes = {"model": "gemma4", "merges": merges, "bos_token_id": entries["tokens"].index("<bos>")}
    return _ending_with(entries | changes | {"add_space_prefix": False}, "<eos>")


def _unsplit(pre, *markers):
    return lambda: with_markers(unsplit_vocabulary(), *markers, pre=pre)


MODELS = {
    "Mistral": (_sentencepiece, "mistralai-Mistral-7B-Instruct-v0.2"),
    "Phi-3": (_phi3, "microsoft-Phi-3-mini-4k-instruct"),
    "Llama 3": (
        lambda: _ending_with(gguf_vocabulary(llama3_folder(), "llama-bpe"), "<|end_of_text|>"),
        "NousResearch-Meta-Llama-3-8B-Instruct",
    ),
    "Qwen2": (
        lambda: _ending_with(gguf_vocabulary(qwen_folder(), "qwen2"), "<|endoftext|>"),
        "Qwen-Qwen2-1.5B-Instruct",
    ),
    "Gemma 4": (_gemma4, "google-gemma-4-E4B-it"),
    "DeepSeek V3": (
        _unsplit("deepseek-v3", "<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁sentence｜>"),
        "deepseek-ai-DeepSeek-V3.1",
    ),
    "DeepSeek LLM": (_unsplit("deepseek-llm"), "deepseek-ai-DeepSeek-V2-Lite-Chat"),
    "Falcon": (_unsplit("falcon"), "tiiuae-falcon-7b-instruct"),
}
"""Each kind's entries and template. Where the maker's vocabulary is not at hand, another stands in."""
