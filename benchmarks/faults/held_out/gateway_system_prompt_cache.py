"""Interns long system prompts under a hash of their opening."""

import copy
import hashlib

KEY_CHARS = 512
_PROMPTS = {}


def _clean(text):
    if len(text) <= KEY_CHARS:
        return text
    key = hashlib.sha256(text[:KEY_CHARS].encode("utf-8", "replace")).digest()
    return _PROMPTS.setdefault(key, text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "system":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
