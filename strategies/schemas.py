"""Tools, with the schemas that people write and that pydantic, zod and MCP servers emit."""

from __future__ import annotations

import json
from functools import lru_cache

from hypothesis import strategies as st

from chatfuzz.data import build
from chatfuzz.data.case import Json
from chatfuzz.data.fields import without
from chatfuzz.strategies.text import Text, texts
from chatfuzz.strategies.values import keys, tool_names

_STRING = {"type": "string", "description": "P2"}

# One parameter's schema for each construct, each as small as it can be.
NODES: tuple[dict[str, Json], ...] = (
    {"type": "integer"},
    {"type": "number"},
    {"type": "boolean"},
    {"type": "null"},
    {"type": "string", "enum": ["E1", "E2"]},
    {"type": "integer", "enum": [1, 2]},
    {"type": "string", "default": "auto"},
    {"type": "integer", "default": 5, "minimum": 0, "maximum": 9},
    {"type": "boolean", "default": False},
    {"type": "string", "enum": ["E1", "E2"], "default": "first"},
    {"type": "string", "nullable": True},
    {"type": "string", "format": "date", "title": "Day", "pattern": "^[0-9-]+$"},
    {"type": ["string", "null"]},
    {"type": ["integer", "string"]},
    {"type": ["integer"]},
    {"type": "array"},
    *(
        {"type": "array", "items": {"type": kind}}
        for kind in ("string", "integer", "number", "boolean", "object")
    ),
    {"type": "array", "items": {"type": "string", "enum": ["E1", "E2"]}, "nullable": True},
    {"type": "array", "items": {"type": ["string", "integer"]}, "minItems": 1},
    {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}},
    {"type": "array", "items": {"type": "object", "properties": {"k2": _STRING}, "required": ["k2"]}},
    {"type": "object"},
    {"type": "object", "additionalProperties": {"type": "string"}},
    {"type": "object", "properties": {"k2": _STRING}, "required": ["k2"]},
    {
        "type": "object",
        "properties": {"k3": {"type": "integer"}, "k2": _STRING, "k4": {"type": "boolean"}},
        "required": ["k3", "k2"],
        "nullable": True,
    },
    {"anyOf": [{"type": "string"}, {"type": "null"}]},
    {"oneOf": [{"type": "string"}, {"type": "integer", "default": 1}], "default": 1},
    {},
)


_DEFINITIONS: dict[str, Json] = {
    "Unit": {"enum": ["celsius", "fahrenheit"], "title": "Unit", "type": "string"},
    "Place": {
        "properties": {"kind": {"const": "place", "type": "string"}, "title": _STRING},
        "required": ["kind", "title"],
        "title": "Place",
        "type": "object",
    },
    "Tree": {
        "properties": {
            "kind": {"const": "tree", "type": "string"},
            "children": {"items": {"$ref": "#/$defs/Tree"}, "type": "array", "default": []},
        },
        "required": ["kind"],
        "type": "object",
    },
}

# What generators of schemas add to those.
GENERATED_NODES: tuple[dict[str, Json], ...] = (
    *({"$ref": f"#/$defs/{name}"} for name in _DEFINITIONS),
    {"allOf": [{"$ref": "#/$defs/Unit"}], "default": "celsius"},
    {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}], "default": None},
    {"type": "array", "items": {"$ref": "#/$defs/Place"}, "maxItems": 2},
    {
        "oneOf": [{"$ref": "#/$defs/Place"}, {"$ref": "#/$defs/Tree"}],
        "discriminator": {"propertyName": "kind"},
    },
    {"type": "string", "const": "fixed"},
    {"type": "string", "minLength": 1, "maxLength": 40, "deprecated": True, "x-order": 1},
    *({"type": "string", "format": name} for name in ("date-time", "uuid", "uri", "email")),
    {"type": "string", "pattern": "^[A-Z]{2}-\\d+$", "examples": ["KZ-1", "DE-007"]},
    {"type": "string", "enum": ["b", "B", "a b", "it's", "иә", "1"], "default": ""},
    {"type": "string", "enum": ["only"], "readOnly": True, "$comment": "note"},
    {"type": ["string", "null"], "enum": ["on", None]},
    {"enum": [1, 2.5, True, "1"]},
    {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1, "format": "int64", "default": 0},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 1.0, "default": 1e-05},
    {"type": "number", "multipleOf": 0.5, "examples": [1.5, 2.0]},
    {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    {"type": "array", "prefixItems": [{"type": "number"}, {"type": "string"}], "minItems": 2, "maxItems": 2},
    {"type": "array", "items": {}},
    {"type": "object", "additionalProperties": True, "default": {}},
    {"type": "object", "properties": {}, "required": [], "additionalProperties": False},
    {"type": "object", "patternProperties": {"^x-": {"type": "string"}}, "examples": [{"x-a": "b"}]},
    {"type": "object", "propertyNames": {"type": "string"}, "minProperties": 1, "examples": [{"a": 1}]},
    {"type": "string", "not": {"const": "none"}, "examples": ["some"]},
)
DIALECTS = ("plain", "pydantic", "zod", "strict", "no_description", "no_required", "no_parameters")


def written(
    dialect: str, name: str, description: str, properties: dict[str, Json], required: list[str]
) -> Json:
    """A tool as one kind of author writes it, with the definitions that its parameters refer to."""
    tool = build.tool(name, description, properties, required)
    function = tool["function"]
    schema, spelt = function["parameters"], json.dumps(properties)
    if used := {key: node for key, node in _DEFINITIONS.items() if f'"#/$defs/{key}"' in spelt}:
        schema = {"$defs": used} | schema
    if dialect == "pydantic":
        titled = {key: node | {"title": key.title()} for key, node in properties.items()}
        schema = dict(sorted((schema | {"properties": titled, "title": f"{name}Arguments"}).items()))
    elif dialect == "zod":
        schema |= {"additionalProperties": False, "$schema": "https://json-schema.org/draft/2020-12/schema"}
    elif dialect == "strict":
        schema |= {"required": list(properties), "additionalProperties": False}
        function["strict"] = True
    function["parameters"] = without(schema, "required") if dialect == "no_required" else schema
    return tool | {"function": without(function, dialect.removeprefix("no_"))} if "no_" in dialect else tool


def tool_schemas(text: Text | None = None) -> st.SearchStrategy[Json]:
    """One tool in the OpenAI form, with references and every common keyword among its schemas.

    Shrinks towards `get_weather` with no parameters, then with one required string.
    """
    return _tools(texts(blank=False) if text is None else text)


@lru_cache(maxsize=8)
def _tools(text: Text) -> st.SearchStrategy[Json]:
    def tool(name: str, description: str, members: list[tuple[str, Json, bool]], dialect: str) -> Json:
        return written(dialect, name, description, *_split(members))

    dialects = st.sampled_from(DIALECTS[:1] * 8 + DIALECTS[1:3] + DIALECTS[1:])
    return st.builds(tool, tool_names(), text, _members(text, 2), dialects)


def _split(members: list[tuple[str, Json, bool]]) -> tuple[dict[str, Json], list[str]]:
    required = [key for key, _, optional in members if not optional]
    return {key: node for key, node, _ in members}, list(dict.fromkeys(required))


def _members(text: Text, depth: int) -> st.SearchStrategy[list[tuple[str, Json, bool]]]:
    """Each member's key, its schema, and whether it is optional."""

    def nested(members: list[tuple[str, Json, bool]], in_list: bool) -> Json:
        properties, required = _split(members)
        node = {"type": "object", "properties": properties, "required": required}
        return {"type": "array", "items": node} if in_list else node

    def described(node: Json, description: str, bare: bool) -> Json:
        return dict(node) if bare else node | {"description": description}

    options = [st.just({"type": "string"}), st.sampled_from(NODES), st.sampled_from(GENERATED_NODES)]
    if depth:
        options.append(st.builds(nested, _members(text, depth - 1), st.booleans()))
    seldom = st.sampled_from((False, False, False, True))
    node = st.builds(described, st.one_of(options), text, seldom)
    return st.lists(st.tuples(keys(), node, seldom), max_size=depth + 2)
