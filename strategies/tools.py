"""Tool schemas, arguments that fit them, and results."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from random import Random

from hypothesis import strategies as st

from chatfuzz.data import build
from chatfuzz.data.case import Json, function_of
from chatfuzz.strategies.recipes import from_recipe
from chatfuzz.strategies.text import make_text
from chatfuzz.strategies.values import FLOATS, INTEGERS, KEYS, NAMES, NODES, SCHEMA_KEYS

Text = Callable[[], str]


def make_tool(random: Random, text: Text, number: int = 0, plain: bool = False) -> Json:
    """Some two in five have a single string parameter."""
    name = NAMES[number % len(NAMES)] + (f"_{number}" if number >= len(NAMES) else "")
    roll = random.random()
    if plain or roll < 0.4:
        return build.tool(name, text(), {random.choice(KEYS): {"type": "string", "description": text()}})
    keys = random.sample(KEYS, random.choice((1, 2, 2, 3, 5, 0)))
    if roll > 0.9:
        keys.append(random.choice(SCHEMA_KEYS))
    properties = {key: _parameter(random, text) for key in keys}
    tool = build.tool(name, text(), properties, [key for key in keys if random.random() < 0.7])
    function = tool["function"]
    if 0.4 <= roll < 0.44:
        del function["description"]
    elif 0.44 <= roll < 0.48:
        del function["parameters"]["required"]
    elif 0.48 <= roll < 0.5:
        del function["parameters"]
    elif 0.5 <= roll < 0.53:
        function["strict"] = True
        function["parameters"]["additionalProperties"] = False
    return tool


def _parameter(random: Random, text: Text) -> Json:
    roll = random.random()
    node: dict[str, Json] = {"type": "string"} if roll < 0.35 else dict(random.choice(NODES))
    if node.get("enum") == ["E1", "E2"]:
        node["enum"] = random.choice((["celsius", "fahrenheit"], ["иә", "жоқ"], ["a b", "it's"]))
    return node if roll > 0.93 else node | {"description": text()}


def make_value(random: Random, text: Text, node: Json = None, depth: int = 0) -> Json:
    """A value that fits a schema; with none, any JSON value."""
    node = node or {}
    if "enum" in node:
        return random.choice(node["enum"])
    if options := node.get("anyOf") or node.get("oneOf"):
        return make_value(random, text, random.choice(options), depth)
    kinds = ("string", "integer", "number", "boolean", "null", "array", "object")
    kind = node.get("type") or random.choice(kinds if depth < 3 else kinds[:5])
    kind = random.choice(kind) if isinstance(kind, list) else kind
    if kind == "string":
        return "2025-03-14" if node.get("format") == "date" else text()
    if kind == "integer" and "maximum" in node:
        return random.randint(node.get("minimum", 0), node["maximum"])
    if kind == "array":
        count = random.randint(node.get("minItems", 0), 3)
        return [make_value(random, text, node.get("items"), depth + 1) for _ in range(count)]
    if kind == "object":
        free = node.get("additionalProperties")
        properties = node.get("properties")
        if properties is None:
            properties = dict.fromkeys(random.sample(KEYS, random.randint(0, 2)), free)
        keys = [key for key in properties if key in node.get("required", ()) or random.random() < 0.8]
        return {key: make_value(random, text, properties[key], depth + 1) for key in keys}
    choices: dict[str, tuple[Json, ...]] = {"integer": INTEGERS, "number": FLOATS, "boolean": (True, False)}
    return random.choice(choices.get(kind, (None,)))


def make_arguments(random: Random, text: Text, tool: Json) -> Json:
    return make_value(
        random, text, function_of(tool).get("parameters") or {"type": "object", "properties": {}}
    )


def make_result(random: Random, text: Text) -> str:
    if random.random() < 0.5:
        return text()
    value = make_value(random, text, {"type": random.choice(("object", "object", "array"))})
    return json.dumps(value, ensure_ascii=False, indent=random.choice((None, None, 2)))


def _text(random: Random) -> Text:
    return partial(make_text, random, blank=False)


def tool_schemas() -> st.SearchStrategy[Json]:
    """One tool in the OpenAI form, with a realistic JSON Schema."""
    return from_recipe(lambda random: make_tool(random, _text(random), random.randrange(len(NAMES))))


def arguments_for(tool: Json) -> st.SearchStrategy[Json]:
    """Arguments that fit a tool's schema."""
    return from_recipe(lambda random: make_arguments(random, _text(random), tool))


def json_values() -> st.SearchStrategy[Json]:
    """Every JSON type, with floats such as 1.0, large integers and nesting."""
    return from_recipe(lambda random: make_value(random, _text(random)))


def tool_results() -> st.SearchStrategy[str]:
    """Plain text or JSON."""
    return from_recipe(lambda random: make_result(random, _text(random)))
