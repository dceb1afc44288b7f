"""JSON values and the pieces of schemas that tools are made of."""

from __future__ import annotations

from chatfuzz.data.case import Json

INTEGERS = (1, 0, -7, 42, 1000000, 2**31, 2**53 + 1, 2**63, -(10**21))
FLOATS = (0.5, 1.0, -0.0, 43.238949, 1234567.891, 1e-07, 1e21, 0.1 + 0.2)

NAMES = (
    "get_weather",
    "search",
    "send_email",
    "run_query",
    "getUserById",
    "files-read",
    "calendar_add_event_v2",
)
KEYS = (
    "city",
    "query",
    "unit",
    "count",
    "days",
    "filters",
    "user_id",
    "path",
    "text",
    "amount",
    "қала",
    "maxItems",
)
SCHEMA_KEYS = ("description", "type", "items", "properties", "required", "name", "enum", "default", "keys")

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

ARGUMENTS: tuple[Json, ...] = (
    {},
    {"k1": ""},
    *({"k1": value} for value in (True, False, None, 7, 0, 1.0, 1234567.891, 2**63)),
    {"k1": []},
    {"k1": {}},
    {"k2": "V1", "k1": 7, "k3": "V2"},
    {"k1": ["V1", "V2"]},
    {"k1": [1, 2.5, True, None]},
    {"k1": {"k3": "V1", "k2": False}},
    {"k1": [{"k2": ["V1"]}, {"k2": None}]},
)
