"""A sound parser for turns with `<think>` and `<tool_call>` blocks, and faulty ones."""

import json
import re

FAULTS = {}
"""By name: the parser, the property that should catch it and its diagnosis."""


def sound(text, prompt=""):
    reasoning = ""
    if prompt.rstrip().endswith("<think>") or text.lstrip().startswith("<think>"):
        reasoning, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
    content, found, rest = text.partition("<tool_call>")
    calls = []
    while found:
        call, end = json.JSONDecoder().raw_decode(rest.lstrip())
        calls.append({"type": "function", "function": call})
        _, found, rest = rest.lstrip()[end:].partition("<tool_call>")
    return {"content": content, "reasoning_content": reasoning, "tool_calls": calls}


def sound_streaming(chunks, prompt):
    return sound("".join(chunks), prompt)


def fault(prop, damage):
    def register(parser):
        FAULTS[parser.__name__] = parser, prop, damage
        return parser

    return register


def with_arguments(message, change):
    for call in message["tool_calls"]:
        call["function"]["arguments"] = change(call["function"]["arguments"])
    return message


@fault("parser_round_trip", "call lost")
def ends_a_call_at_the_first_closing_tag(text, prompt):
    message = sound(text, prompt)
    try:
        for block in re.findall(r"(?s)<tool_call>(.*?)</tool_call>", text):
            json.loads(block)
    except ValueError:
        return {"content": text}
    return message


@fault("parser_round_trip", "call lost")
def reads_one_call(text, prompt):
    message = sound(text, prompt)
    return message | {"tool_calls": message["tool_calls"][:1]}


@fault("parser_round_trip", "calls reordered")
def reverses_calls(text, prompt):
    message = sound(text, prompt)
    return message | {"tool_calls": message["tool_calls"][::-1]}


@fault("parser_round_trip", "text changed")
def drops_text_beside_calls(text, prompt):
    message = sound(text, prompt)
    return message | {"content": None} if message["tool_calls"] else message


@fault("parser_round_trip", "arguments changed")
def reads_integers_as_floats(text, prompt):
    return with_arguments(sound(text, prompt), lambda value: json.loads(json.dumps(value), parse_int=float))


@fault("parser_round_trip", "reasoning visible")
def shows_reasoning_before_a_call(text, prompt):
    message = sound(text, prompt)
    if message["tool_calls"]:
        message["content"] = message.pop("reasoning_content") + message["content"]
    return message


@fault("parser_streams_alike", "call lost")
def misses_a_marker_that_is_cut(chunks, prompt):
    text = "".join(chunks)
    whole = sum(chunk.count("<tool_call>") for chunk in chunks) == text.count("<tool_call>")
    return sound(text, prompt) if whole else sound(text, prompt) | {"tool_calls": []}


@fault("parsed_turn_renders_again", "changed")
def sorts_arguments(text, prompt):
    return with_arguments(sound(text, prompt), lambda value: dict(sorted(value.items())))


@fault("parser_matches_template", "cannot read calls")
def knows_no_calls(text, prompt):
    return sound(text.replace("<tool_call>", "<call>"), prompt)


RESPONSE_TEMPLATE = {
    "start_anchor": "<|im_start|>assistant\n",
    "defaults": {"role": "assistant"},
    "fields": {
        "thinking": {"open": "<think>", "close": "</think>", "content": "text"},
        "tool_calls": {
            "open": "<tool_call>",
            "close": "</tool_call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|im_end|>", "content": "text", "repeats": True, "join": ""},
    },
}
