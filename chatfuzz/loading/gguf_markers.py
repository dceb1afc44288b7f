"""The tokens that llama.cpp b9222 knows by their text, for use where llama.cpp is not installed."""

from __future__ import annotations

from collections.abc import Collection

NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4

ENDS = {
    *(
        "<|eot_id|>",
        "<|eom_id|>",
        "<|im_end|>",
        "<|end|>",
        "<|return|>",
        "<|call|>",
        "<|flush|>",
        "<|calls|>",
    ),
    *("<end_of_turn>", "<|endoftext|>", "<|end_of_text|>", "<end_of_utterance>", "</s>", "<eos>", "<turn|>"),
    *("<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<|tool_response>", "<｜end▁of▁sentence｜>"),
}
SHOWN = {"<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"}
"""Tokens that it matches in a prompt and writes into an answer, whatever their type."""


def types_by_text(tokens: Collection[str]) -> dict[str, int]:
    """The types that it gives them in place of the file's. It stops at those that become control tokens."""
    ends = ENDS.intersection(tokens)
    types = dict.fromkeys(ends, CONTROL) | dict.fromkeys(SHOWN, USER_DEFINED)
    # Where answers and calls have endings of their own, this one ends a mere part of an answer.
    if ends & {"<|call|>", "<|calls|>"} and ends & {"<|return|>", "<|flush|>"}:
        types["<|end|>"] = USER_DEFINED
    if "<|tool_response>" in ends:
        types["</s>"] = NORMAL
    return types
