"""Lets the closing code tag swallow the white space after it."""


def edit(tokenizer_json: dict) -> None:
    for token in tokenizer_json["added_tokens"]:
        if token["content"] == "</code>":
            token["rstrip"] = True
