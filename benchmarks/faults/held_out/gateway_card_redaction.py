"""Masks digit runs that pass the Luhn check as payment cards."""

import copy
import re

CANDIDATE = re.compile(r"(?<!\d)\d(?:[ -]?\d){12,18}(?!\d)")


def _luhn(digits):
    total = 0
    for place, digit in enumerate(reversed(digits)):
        total += sum(divmod(digit * (1 + place % 2), 10))
    return total % 10 == 0


def _clean(text):
    def mask(match):
        digits = [int(char) for char in match[0] if char.isdigit()]
        return "[card]" if _luhn(digits) else match[0]

    return CANDIDATE.sub(mask, text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] not in ("user", "tool"):
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
