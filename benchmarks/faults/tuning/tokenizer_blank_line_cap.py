"""Caps runs of line breaks, as the training data did."""


def edit(tokenizer_json: dict) -> None:
    tokenizer_json["normalizer"] = {"type": "Replace", "pattern": {"Regex": r"\n{5,}"}, "content": "\n" * 4}
