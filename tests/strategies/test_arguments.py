"""`arguments_for` under the schemas that real tools have, judged by validators that it does not use."""

import datetime
import enum
import json
import uuid
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
import regex
from hypothesis import given, seed, settings
from hypothesis.errors import InvalidArgument

from chatfuzz.strategies import arguments_for, tool_uses
from chatfuzz.strategies.drawing import draw


def tool(schema):
    return {"type": "function", "function": {"name": "f", "parameters": schema}}


def holding(node, **keys):
    return {"type": "object", "properties": {"a": node}, "required": ["a"], **keys}


class Unit(enum.Enum):
    CELSIUS = "c"
    KELVIN = "k"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(gt=0, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = []


class Order(pydantic.BaseModel):
    code: str = pydantic.Field(pattern=r"^[A-Z]{2}-[0-9]+$")
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    unit: Unit | None = None
    place: tuple[float, str]
    tags: set[Annotated[str, pydantic.Field(min_length=2, max_length=5)]] = pydantic.Field(min_length=2)
    counts: dict[str, int] = {}
    step: int = pydantic.Field(multiple_of=5)
    when: datetime.datetime
    id: uuid.UUID


def test_pydantic_accepts_arguments_for_its_own_schema():
    orders = []

    # The health checks stay on, as in a user's test.
    @seed(0)
    @settings(max_examples=40, database=None, deadline=None)
    @given(arguments_for(tool(Order.model_json_schema())))
    def check(arguments):
        orders.append(Order.model_validate_json(json.dumps(arguments)))

    check()
    assert {type(order.pet) for order in orders} == {Cat, Dog}
    assert len({order.code for order in orders}) > 5


EMAIL = r"^(?!\.)(?!.*\.\.)[A-Za-z0-9_'+\-.]+@([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}$"
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
SCHEMAS = {
    "format with a pattern": holding({"type": "string", "format": "email", "pattern": EMAIL}),
    "reference to a sibling": {
        "properties": {"a": {"type": "integer", "minimum": 3}, "b": {"$ref": "#/properties/a"}},
        "required": ["b"],
    },
    "reference to the root": holding({"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
    "old definitions": holding({"allOf": [{"$ref": "#/definitions/x"}]}, definitions={"x": {"const": 1.5}}),
    "old tuple": holding({"type": "array", "items": [{"const": 1}], "additionalItems": False}, **DRAFT_7),
    "intersection": holding(
        {"allOf": [holding({"type": "number"}), holding({"type": "integer", "maximum": 0})]}
    ),
    "overlapping options": holding({"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 0}]}),
    "one key or another": {
        "properties": {"a": {}, "b": {}},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    },
    "record": holding({"type": "object", "propertyNames": {"pattern": "^x"}, "minProperties": 1}),
    "condition": holding({"enum": [1, 2]}, **{"if": holding({"const": 1}), "then": {"required": ["b"]}}),
    "dependency": holding({"type": "boolean"}, dependentRequired={"a": ["b"]}),
    "negation": holding({"type": "integer", "not": {"enum": [0, 1]}}),
    "open interval": holding({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1e-3}),
    "keywords as names": {
        "properties": {"pattern": {"const": "("}, "$ref": {"type": "null"}},
        "required": ["$ref"],
    },
}


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_arguments_are_valid_and_seldom_rejected(schema):
    drawn = draw(arguments_for(tool(schema)), 12, "0")
    assert len(drawn) == 12
    for arguments in drawn:
        jsonschema.validate(arguments, schema)


def test_a_pattern_in_the_dialect_of_javascript():
    schema = holding({"type": "string", "pattern": r"^(?<word>\p{Lu}[\p{Nd}_])\u{1F642}$"})
    drawn = draw(arguments_for({"name": "f", "inputSchema": schema}), 5, "0")
    assert drawn and all(regex.fullmatch(r"\p{Lu}[\p{Nd}_]🙂\n?", arguments["a"]) for arguments in drawn)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"$ref": "#/$defs/Gone"}, "Gone.* does not point into"),
        ({"$ref": "other.json#/a"}, "other.json.* does not point into"),
        ({"type": "str"}, r"invalid at \$.properties.a.type"),
    ],
)
def test_a_broken_schema_is_named(node, message):
    with pytest.raises(InvalidArgument, match=message):
        arguments_for(tool(holding(node)))


def test_built_in_tools_come_with_valid_arguments():
    uses = draw(tool_uses(), 150, "0")
    for use in uses:
        jsonschema.Draft202012Validator(use.tool["function"].get("parameters", {})).validate(use.arguments)
    spelt = json.dumps([use.tool for use in uses])
    assert [
        word for word in ("$ref", "$schema", "const", "pattern", "strict") if f'"{word}"' not in spelt
    ] == []
