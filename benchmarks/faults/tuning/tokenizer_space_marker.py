"""Keeps a SentencePiece rule that reads the low block character as a space."""


def edit(tokenizer_json: dict) -> None:
    tokenizer_json["normalizer"] = {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "}
