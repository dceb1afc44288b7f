"""Keeps only what the split pattern matches, and the pattern knows decimal digits alone."""


def edit(tokenizer_json: dict) -> None:
    split = tokenizer_json["pre_tokenizer"]["pretokenizers"][0]
    split["pattern"]["Regex"] = split["pattern"]["Regex"].replace(r"\p{N}{1,3}", r"\p{Nd}{1,3}")
    split.update(behavior="Removed", invert=True)
