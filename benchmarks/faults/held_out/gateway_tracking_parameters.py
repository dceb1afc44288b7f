"""Strips campaign parameters from links."""

import copy
import re

LINK = re.compile(r"https?://[^\s<>\"]+\?[^\s<>\"#]+")
TRACKERS = ("utm_", "fbclid=", "gclid=")


def _strip(match):
    base, _, query = match[0].partition("?")
    kept = [pair for pair in query.split("&") if not pair.startswith(TRACKERS)]
    return base + "?" + "&".join(kept) if kept else base


def _clean(text):
    return LINK.sub(_strip, text)


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] != "user":
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
