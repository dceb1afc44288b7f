"""A sound parser of an assistant turn with optional reasoning and Hermes-style calls."""

import json
import re

OPENER = re.compile(r"<tool_call>\s*")
CLOSER = re.compile(r"\s*</tool_call>\s*")
DECODER = json.JSONDecoder()


def _calls(text, position):
    """Return the calls that fill the text from this position on, or None if anything else is there."""
    calls = []
    while position < len(text):
        opener = OPENER.match(text, position)
        if not opener:
            return None
        try:
            body, end = DECODER.raw_decode(text, opener.end())
        except ValueError:
            return None
        closer = CLOSER.match(text, end)
        if not (closer and isinstance(body, dict) and isinstance(body.get("name"), str)):
            return None
        calls.append({"function": {"name": body["name"], "arguments": body.get("arguments", {})}})
        position = closer.end()
    return calls


def parse(text: str) -> dict:
    """Split a turn into its reasoning (None if there is no block), content and calls."""
    reasoning = None
    if text.startswith("<think>\n"):
        body = text.removeprefix("<think>\n")
        reasoning, closer, text = body.partition("\n</think>\n\n")
        if not closer:
            reasoning, _, text = body.partition("\n</think>")
    elif text.startswith("<think>"):
        reasoning, _, text = text.removeprefix("<think>").partition("</think>")
    for opener in OPENER.finditer(text):
        if calls := _calls(text, opener.start()):
            content = text[: opener.start()].removesuffix("\n")
            return {"content": content, "reasoning_content": reasoning, "tool_calls": calls}
    return {"content": text, "reasoning_content": reasoning, "tool_calls": []}
