"""Renames a reserved token to a mask token that takes the space before it."""


def edit(tokenizer_json: dict) -> None:
    spare = next(
        token for token in reversed(tokenizer_json["added_tokens"]) if "reserved" in token["content"]
    )
    spare.update(content="<mask>", lstrip=True)
