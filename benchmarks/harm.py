"""Whether a patch harms a request. It shares no code with chatfuzz: only transformers renders."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

_WORD = re.compile(r"w\d+w")
_TEXTS = (
    "{}",
    "{}",
    "{}",
    " {}\n",
    '{} "{}"\n{}',
    "<think>\n{}\n</think>\n\n{}",
    "{}</think>{}",
    "<think>{}",
    "",
)


def harmed(old: str, new: str, requests: int = 500) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each request that newly fails, or whose prompt newly lacks one of its words.

    `drops reasoning`: content that is no string now counts as a string does, so earlier reasoning goes.
    """
    for seed in range(requests):
        request = _request(Random(seed))
        if (before := _render(old, request)) is not None:
            if (after := _render(new, request)) is None:
                yield "fails", request
            elif lost := _words(before) - _words(after):
                usual = _render(old, {**request, "messages": list(map(_as_string, request["messages"]))})
                dropped = lost <= _reasoning(request) and usual is not None and not lost & _words(usual)
                yield "drops reasoning" if dropped else "loses text", request


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text))


def _as_string(message: dict[str, Any]) -> dict[str, Any]:
    content = message["content"] or ""
    text = "\n".join(part.get("text", "") for part in content) if isinstance(content, list) else content
    return {**message, "content": text}


def _reasoning(request: dict[str, Any]) -> set[str]:
    answers = [_as_string(message) for message in request["messages"] if message["role"] == "assistant"]
    return _words(
        " ".join(m.get("reasoning_content", "") + m["content"].rpartition("</think>")[0] for m in answers)
    )


def _render(template: str, request: dict[str, Any]) -> str | None:
    tokens = {f"{name}_token": f"<{name}>" for name in ("bos", "eos", "pad", "unk")}
    options = {key: value for key, value in request.items() if key != "messages"}
    try:
        return render_jinja_template([request["messages"]], chat_template=template, **tokens, **options)[0][0]
    except Exception:
        return None


def _request(random: Random) -> dict[str, Any]:
    words = (f"w{number}w" for number in count())

    def content() -> Any:
        text = random.choice(_TEXTS).format(next(words), next(words), next(words))
        parts = [{"type": "text", "text": text}, {"type": "text", "text": next(words)}]
        odd = [parts[:1], parts, None, [*parts, {"type": "image", "url": "a.png"}]]
        return text if random.random() < 0.85 else random.choice(odd)

    def call(number: int) -> dict[str, Any]:
        arguments = {
            next(words): random.choice([next(words), True, None, 2.5, [next(words)], {"a": next(words)}])
        }
        given = json.dumps(arguments) if random.random() < 0.2 else arguments
        return {
            "id": f"call{number:05}",
            "type": "function",
            "function": {"name": next(words), "arguments": given},
        }

    messages = [{"role": "system", "content": content()} for _ in range(random.choice([0, 0, 1, 1, 1, 2]))]
    for _ in range(random.randint(1, 3)):
        messages.append({"role": "user", "content": content()})
        if random.random() < 0.15:
            messages.append({"role": random.choice(["system", "user", "developer"]), "content": content()})
        while random.random() < 0.3:
            calls = [call(len(messages) + n) for n in range(random.choice([1, 1, 2]))]
            messages.append(
                {"role": "assistant", "content": random.choice(["", None, content()]), "tool_calls": calls}
            )
            for made in calls:
                result = content() if random.random() < 0.9 else {"value": next(words)}
                name = made["function"]["name"]
                messages.append({"role": "tool", "content": result, "tool_call_id": made["id"], "name": name})
        more = random.choice([{}, {}, {}, {"reasoning_content": next(words)}, {"tool_calls": []}])
        messages.append({"role": "assistant", "content": content(), **more})
    mode = random.choice(["add_generation_prompt", "add_generation_prompt", "continue_final_message", None])
    if mode == "add_generation_prompt" and random.random() < 0.8:
        messages.pop()
    properties = {next(words): {"type": "string", "description": next(words)}}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": next(words), "description": next(words), "parameters": parameters}
    tools = random.choice([None, [], [{"type": "function", "function": function}]])
    thinking = random.choice([{}, {}, {"enable_thinking": True}, {"enable_thinking": False}])
    return {"messages": messages, "tools": tools, **thinking, **({mode: True} if mode else {})}
