"""Stores earlier answers in a column that ends text at the first four-byte character."""

import copy
import itertools


def _clean(text):
    return "".join(itertools.takewhile(lambda char: len(char.encode("utf-8", "replace")) < 4, text))


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "assistant":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
