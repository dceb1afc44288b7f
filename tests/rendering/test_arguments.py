"""Arguments that are written in each syntax read back with their values and types."""

import json
from itertools import count

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from chatfuzz.rendering.arguments import read_arguments
from chatfuzz.rendering.twin import marker

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS | st.just("text"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(0, 9), inner, max_size=3),
    max_leaves=6,
)
ARGUMENTS = st.dictionaries(st.integers(0, 9), VALUES, min_size=1, max_size=4)


def marked(value, numbers):
    """As in a twin, every key and string is a marker."""
    if isinstance(value, dict):
        return {marker(next(numbers)): marked(item, numbers) for item in value.values()}
    if isinstance(value, list):
        return [marked(item, numbers) for item in value]
    return marker(next(numbers)) if isinstance(value, str) else value


def raw(value):
    return value if isinstance(value, str) else json.dumps(value)


def pairs(pattern, write=json.dumps, between=""):
    return lambda arguments: between.join(pattern.format(k, write(v)) for k, v in arguments.items())


WRITERS = {
    "json": ("json", json.dumps),
    "compact json": ("json", lambda arguments: json.dumps(arguments, separators=(",", ":"))),
    "indented json": ("json", lambda arguments: json.dumps(arguments, indent=4)),
    "xml attribute": ("xml", pairs('<arg name="{}">{}</arg>\n', raw)),
    "xml on lines": ("xml", pairs("<parameter={}>\n{}\n</parameter>\n", raw)),
    "xml elements": ("xml", pairs("<key>{}</key>\n<value>{}</value>\n", raw)),
    "xml cdata": ("xml", pairs('<arg name="{}"><![CDATA[{}]]></arg>', raw)),
    "python": ("python", pairs("{}={}", repr, ", ")),
    "python with json values": ("python", pairs("{}={}", between=", ")),
    "key-value lines": ("key_value", pairs("{}: {}\n")),
    "key-value with tags": ("key_value", pairs("{}:{}", lambda v: json.dumps(v).replace('"', "<q>"), ",")),
}


def read(text, arguments):
    text = f"<call>f(\n{text})</call>"
    return read_arguments(text, {key: text.index(key) for key in arguments})


@pytest.mark.parametrize("name", WRITERS)
@seed(1)
@settings(max_examples=40, database=None, deadline=None)
@given(ARGUMENTS)
def test_round_trip(name, arguments):
    syntax, write = WRITERS[name]
    arguments = marked(arguments, count())
    reading = read(write(arguments), arguments)
    # As JSON text, so that 1, 1.0 and true differ.
    assert (reading.syntax, json.dumps(reading.value)) == (syntax, json.dumps(arguments))
    assert reading.spellings == set()


@pytest.mark.parametrize(
    ("write", "spelling"),
    [
        (repr, "python_repr"),
        (pairs('<arg name="{}">{}</arg>', str), "python_repr"),
        (pairs("{}: {}\n", str), "python_repr"),
        (lambda arguments: json.dumps(json.dumps(arguments)), "escaped_twice"),
        (lambda arguments: json.dumps(arguments)[:-1], "malformed"),
        (lambda arguments: json.dumps(arguments)[:-1] + ",}", "malformed"),
    ],
)
def test_a_wrong_spelling_is_named(write, spelling):
    arguments = marked({0: True, 1: ["text"]}, count())
    assert read(write(arguments), arguments).spellings == {spelling}


def test_another_syntax_is_unknown_rather_than_misread():
    arguments = marked({0: 1}, count())
    assert read(pairs("[{} -> {}]")(arguments), arguments).syntax == "unknown"
