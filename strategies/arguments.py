"""Arguments that are valid under a tool's schema.

References, objects, lists and unions are followed here, so that their strings and numbers are this package's
and a schema may refer to itself. A node with any other constraint goes to hypothesis-jsonschema.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from chatfuzz.data.case import Json, function_of
from chatfuzz.data.fields import without
from chatfuzz.strategies import values
from chatfuzz.strategies.forms import form
from chatfuzz.strategies.patterns import python_pattern
from chatfuzz.strategies.text import Text, texts

_FORMATS = {
    "date": "‹date›",
    "date-time": "‹date›T‹time›Z",
    "time": "‹time›Z",
    "duration": "P‹n›D",
    "email": "‹word›@‹host›",
    "hostname": "‹host›",
    "ipv4": "192.0.2.‹octet›",
    "ipv6": "2001:db8::‹x4›",
    "uri": "https://‹host›/‹word›?q=‹n›",
    "uuid": "‹uuid›",
    "uuid4": "‹uuid›",
}
_FOR_THE_LIBRARY = frozenset(
    [
        *("pattern", "multipleOf", "not", "if", "contains", "patternProperties", "propertyNames"),
        *("minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas"),
    ]
)
_IMPLIED = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems", "minItems"),
    "string": ("minLength", "maxLength", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_NAMING = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("const", "enum", "default", "examples")
_DEEPEST = 4
"""From here on a value has only what its schema requires, so that a recursive one ends."""
_BOTTOMLESS = 24
_BOOLEANS = st.booleans()
_SELDOM = st.sampled_from((False, False, False, True))


def arguments_for(tool: Json, text: Text | None = None) -> st.SearchStrategy[Json]:
    """Arguments that are valid under a tool's schema, with strings from `text` where any will do.

    Shrinks towards the required ones alone, each with its first choice or its least value.
    """
    # These take a fifth of a second to import, and the built-in tools need neither.
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = _mapped(_schema_of(tool), _for_python)
    _mapped(schema, lambda node: _target(schema, node["$ref"]) if "$ref" in node else node)
    kind = validators.validator_for(schema, Draft202012Validator)
    if "$schema" not in schema and not kind(kind.META_SCHEMA).is_valid(schema):
        older = (validators.Draft7Validator, validators.Draft4Validator)
        kind = next((one for one in older if one(one.META_SCHEMA).is_valid(schema)), kind)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        name = function_of(tool).get("name")
        raise InvalidArgument(
            f"the schema of {name} is invalid at {error.json_path}: {error.message}"
        ) from None
    drawn = _arguments(schema, texts(blank=False) if text is None else text)
    return drawn.filter(kind(schema, registry=Registry()).is_valid)


def own_arguments(draw: st.DrawFn, tool: Json, text: Text) -> Json:
    """For a tool from `tool_schemas`. Its hard nodes list valid examples, which spares a run the library."""
    schema = _schema_of(tool)
    return _Walk(draw, schema, text, trusts_examples=True).value(schema, 0)


@st.composite
def _arguments(draw: st.DrawFn, schema: Json, text: Text) -> Json:
    return _Walk(draw, schema, text).value(schema, 0)


def _schema_of(tool: Json) -> Json:
    """The OpenAI, MCP and Anthropic forms differ in where it stands."""
    function = function_of(tool)
    schema = next(filter(None, map(function.get, ("parameters", "inputSchema", "input_schema"))), None)
    return {"type": "object", **(schema or {"properties": {}})}


def _mapped(node: Json, change: Callable[[Json], Json]) -> Json:
    """The schema with each of its nodes changed, the innermost first."""
    if isinstance(node, list):
        return [_mapped(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    new = dict(node)
    for key, child in node.items():
        if key in _NAMING and isinstance(child, dict):
            new[key] = {name: _mapped(member, change) for name, member in child.items()}
        elif key not in _DATA:
            new[key] = _mapped(child, change)
    return change(new)


def _for_python(node: Json) -> Json:
    pattern = node.get("pattern")
    return node | {"pattern": python_pattern(pattern)} if isinstance(pattern, str) else node


def _target(root: Json, reference: str) -> Json:
    place, _, pointer = reference.partition("#")
    try:
        if place not in ("", root.get("$id")) or pointer[:1] not in ("", "/"):
            raise KeyError(reference)
        node = root
        for step in unquote(pointer).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, ValueError, TypeError):
        raise InvalidArgument(
            f"the reference {reference!r} does not point into the tool's own schema"
        ) from None
    return node


def _merged(one: Json, other: Json) -> Json:
    """A node for values that fit both. Where that takes more than a merge, validation has the last word."""
    if isinstance(one, bool) or isinstance(other, bool):
        return False if one is False or other is False else other if one is True else one
    both = one | other
    for key in one.keys() & other.keys():
        ours, theirs = one[key], other[key]
        if key == "properties":
            shared = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
            both[key] = ours | theirs | shared
        elif key in ("required", "allOf"):
            both[key] = [*ours, *theirs]
        elif key in ("type", "enum"):
            first, second = (side if isinstance(side, list) else [side] for side in (ours, theirs))
            both[key] = [option for option in first if option in second] or ["integer"]
        elif key.startswith(("min", "max")):
            both[key] = (max if key.startswith("min") else min)(ours, theirs)
    return both


@dataclass
class _Walk:
    draw: st.DrawFn
    root: Json
    text: Text
    trusts_examples: bool = False

    def value(self, node: Json, depth: int) -> Json:
        node = self.plain(node, depth)
        if "const" in node:
            return node["const"]
        if "enum" in node:
            return self.choice(node["enum"])
        if node.get("format") in _FORMATS and node.get("type") == "string":
            formatted = self.draw(form(_FORMATS[node["format"]]))
            if re.search(node.get("pattern", ""), formatted) and len(formatted) <= node.get("maxLength", 99):
                return formatted
        if not _FOR_THE_LIBRARY.isdisjoint(node):
            if self.trusts_examples:
                return self.choice(node["examples"])
            return self.draw(_from_library(json.dumps(self.inlined(without(node, "format"), _DEEPEST))))
        implied = (kind for kind, keywords in _IMPLIED.items() if any(key in node for key in keywords))
        kind = node.get("type") or next(implied, None)
        match self.choice(kind) if isinstance(kind, list) else kind:
            case "object":
                return self.members(node, depth)
            case "array":
                return self.items(node, depth)
            case "string":
                return self.draw(self.text)[: node.get("maxLength")].ljust(node.get("minLength", 0), "0")
            case "integer" | "number" as numeric:
                return self.draw(_numbers(numeric == "integer", *map(node.get, _IMPLIED["number"])))
            case "boolean":
                return self.draw(_BOOLEANS)
            case "null":
                return None
        return self.draw(values.json_values(self.text))

    def choice(self, options: list[Json]) -> Json:
        return options[self.draw(_up_to(len(options) - 1))] if options else reject()

    def plain(self, node: Json, depth: int) -> Json:
        """The node with references followed, intersections merged, and one option of each union chosen."""
        for _ in range(_BOTTOMLESS):
            if node is False or depth > _BOTTOMLESS:
                break
            if node is True:
                return {}
            key = next((key for key in ("$ref", "allOf", "anyOf", "oneOf") if key in node), None)
            if key is None:
                return node
            parts, node = node[key], without(node, key)
            if key == "$ref":
                parts = [_target(self.root, parts)]
            elif key != "allOf":
                ending = [part for part in parts if depth >= _DEEPEST and '"$ref"' not in json.dumps(part)]
                parts = [self.choice(ending or parts)]
            for part in parts:
                node = _merged(part, node)
        return reject()

    def members(self, node: Json, depth: int) -> Json:
        properties, required = node.get("properties", {}), node.get("required", ())
        others = node.get("additionalProperties", True)
        members = {}
        for key in dict.fromkeys([*properties, *required]):
            child = properties.get(key, others)
            if key in required or (depth < _DEEPEST and child is not False and self.draw(_BOOLEANS)):
                members[key] = self.value(child, depth + 1)
        while "properties" not in node and others is not False and self.more(len(members), depth):
            key = self.draw(values.keys())
            members.setdefault(key, self.value(others, depth + 1))
        return members

    def items(self, node: Json, depth: int) -> Json:
        first, rest = node.get("prefixItems", []), node.get("items", True)
        if isinstance(rest, list):
            first, rest = rest, node.get("additionalItems", True)
        most = node.get("maxItems", math.inf)
        items = [self.value(child, depth + 1) for child in first[: min(most, len(first))]]
        repeats = 0
        while len(items) < node.get("minItems", 0) or (
            rest is not False and len(items) < most and self.more(len(items) + repeats, depth)
        ):
            item = self.value(rest, depth + 1)
            if not (node.get("uniqueItems") and item in items):
                items.append(item)
            elif (repeats := repeats + 1) > _BOTTOMLESS:
                reject()
        return items

    def more(self, count: int, depth: int) -> bool:
        return depth < _DEEPEST and count < 4 and self.draw(_BOOLEANS if depth < 2 else _SELDOM)

    def inlined(self, node: Json, depth: int) -> Json:
        """In the library's dialect, which has no recursion and is that of draft 7."""

        def change(inner: Json) -> Json:
            if "$ref" in inner:
                target = self.inlined(_target(self.root, inner["$ref"]), depth - 1) if depth else False
                return {"allOf": [target, change(without(inner, "$ref"))]}
            if "prefixItems" in inner:
                inner = inner | {"items": inner["prefixItems"], "additionalItems": inner.get("items", True)}
            if needs := inner.get("dependentRequired", {}) | inner.get("dependentSchemas", {}):
                inner = inner | {"dependencies": needs}
            return inner

        own = without(node, "$defs", "definitions", "$schema", "$id") if isinstance(node, dict) else node
        return _mapped(own, change)


@lru_cache(maxsize=64)
def _up_to(most: int) -> st.SearchStrategy[int]:
    return st.integers(0, most)


@lru_cache(maxsize=256)
def _numbers(whole: bool, least: Json, most: Json, above: Json, below: Json) -> st.SearchStrategy[Json]:
    if least is None and most is None and above is None and below is None:
        return values.integers() if whole else values.floats() | st.integers(-9, 9)
    # In draft 4 the exclusive bounds are flags on the others.
    above, below = (
        bound if flag is True else None if flag is False else flag
        for flag, bound in ((above, least), (below, most))
    )
    lows = [(bound, strict) for bound, strict in ((least, False), (above, True)) if bound is not None]
    highs = [(bound, strict) for bound, strict in ((most, False), (below, True)) if bound is not None]
    if whole:
        first = max((math.floor(b) + 1 if strict else math.ceil(b) for b, strict in lows), default=None)
        last = min((math.ceil(b) - 1 if strict else math.floor(b) for b, strict in highs), default=None)
        return (
            st.nothing()
            if first is not None and last is not None and first > last
            else st.integers(first, last)
        )
    low = max((math.nextafter(b, math.inf) if strict else float(b) for b, strict in lows), default=-1e308)
    high = min((math.nextafter(b, -math.inf) if strict else float(b) for b, strict in highs), default=1e308)
    return st.floats(low, high) if low <= high else st.nothing()


@lru_cache(maxsize=256)
def _from_library(schema: str) -> st.SearchStrategy[Json]:
    from hypothesis_jsonschema import from_schema

    def sendable(value: Json) -> bool:
        return re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)) is None

    # Asking for a codec would cost seconds wherever Hypothesis has not yet stored its table.
    return from_schema(json.loads(schema), codec=None).filter(sendable)
