"""Deletes soft hyphens and word joiners, as a corpus cleaner did."""


def edit(tokenizer_json: dict) -> None:
    tokenizer_json["normalizer"] = {"type": "Replace", "pattern": {"Regex": "[\u00ad\u2060]"}, "content": ""}
