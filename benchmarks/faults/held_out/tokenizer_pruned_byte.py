"""Prunes a lead byte that the fine-tuning corpus never held."""

UNUSED = chr(0xF3)


def edit(tokenizer_json: dict) -> None:
    model = tokenizer_json["model"]
    for token in [token for token in model["vocab"] if UNUSED in token]:
        number = model["vocab"].pop(token)
        model["vocab"][f"<unused{number}>"] = number
    model["merges"] = [merge for merge in model["merges"] if UNUSED not in "".join(merge)]
