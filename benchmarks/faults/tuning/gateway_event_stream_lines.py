"""Passes text through an event stream and splits on every Unicode line boundary."""

import copy


def _clean(text):
    frames = ["data: " + line for line in (text + ".").splitlines()]
    return "\n".join(frame.removeprefix("data: ") for frame in frames)[:-1]


def rewrite(request: dict) -> dict:
    request = copy.deepcopy(request)
    for message in request["messages"]:
        if message["role"] not in ("user", "assistant", "tool"):
            continue
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = _clean(content)
        elif isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and isinstance(part.get("text"), str):
                    part["text"] = _clean(part["text"])
    return request
