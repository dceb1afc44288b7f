"""Adds a domain word whose accented letter the byte-level decoder reads as a raw byte."""

WORD = "Z\u00fcrich"


def edit(tokenizer_json: dict) -> None:
    added = tokenizer_json["added_tokens"]
    added.append({**added[-1], "id": added[-1]["id"] + 1, "content": WORD, "special": False})
