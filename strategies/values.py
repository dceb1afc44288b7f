"""JSON values, and the keys and names that requests hold."""

from __future__ import annotations

import string
from copy import deepcopy
from functools import cache, lru_cache

from hypothesis import strategies as st

from chatfuzz.data.case import Json
from chatfuzz.strategies.text import Text, texts

INTEGERS = (0, 1, -1, -7, 42, 255, 65536, 1000000, 1735689600000, 2**31, 2**53 + 1, 2**63, 2**64, -(10**21))
FLOATS = (
    *(0.5, 1.0, 0.0, -0.0, 100.0, -2.675, 43.238949, 1234567.891, 0.1 + 0.2, 3.141592653589793),
    *(1e-07, 1e16, 1e21, 5e-324, 1.7976931348623157e308),
)

SHAPED: tuple[Json, ...] = (
    *({"0": "a", "1": "b"}, {"2": 0, "10": 0, "1": 0}, {"value": 1}, {"type": "text", "text": "a"}),
    *({"name": "f1", "arguments": {}}, {"$oid": "a"}, {"a": None, "b": "", "c": [], "d": {}, "e": False}),
    *(["a"], [["a", 1], ["b", 2]], [3, 1, 2, 1], ["b", "a", "b"], [None, "", [], {}], [1, 2.0, True, "1"]),
)
"""Objects and lists that look like something else, or that a tidying pass would change."""

NAMES = (
    *(
        "get_weather",
        "search",
        "send_email",
        "run_query",
        "getUserById",
        "files-read",
        "calendar_add_event_v2",
    ),
    *("mcp__files__read_file", "github.issues.list", "functions.run", "server:tool", "fs/read", "_private"),
    *("Search", "3d_render", "x", "READ_FILE", "list_"),
)
"""Tool names. OpenAI allows letters, digits, `_` and `-`; others add `.`, `:` and `/`."""
KEYS = (
    *("city", "query", "unit", "count", "days", "filters", "user_id", "path", "text", "amount", "қала"),
    "maxItems",
)
SCHEMA_KEYS = ("description", "type", "items", "properties", "required", "name", "enum", "default", "keys")
ODD_KEYS = (
    *(
        "id",
        "ID",
        "title",
        "format",
        "pattern",
        "examples",
        "strict",
        "additionalProperties",
        "value",
        "data",
    ),
    *(
        "role",
        "content",
        "arguments",
        "parameters",
        "function",
        "input",
        "metadata",
        "cache_control",
        "index",
    ),
    *(
        "password",
        "api_key",
        "token",
        "secret",
        "authorization",
        "email",
        "url",
        "date",
        "timestamp",
        "error",
    ),
    *("_id", "__proto__", "__class__", "constructor", "self", "class", "from", "kwargs", "null", "true"),
    *("$ref", "$schema", "$filter", "@type", "a.b", "a/b", "a:b", "tags[]", "Content-Type", "x-trace", "-i"),
    *("first name", "0", "10", "2", "007", "userId", "Größe", "名前"),
)
"""Keys that code treats as its own, hides, or splits."""
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-."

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


@cache
def keys() -> Text:
    """The name of a parameter, or a key in its value. Shrinks towards `city`."""
    usual = st.sampled_from(KEYS)
    odd = st.sampled_from(SCHEMA_KEYS + ODD_KEYS) | st.text(_NAME_CHARACTERS, min_size=1, max_size=64)
    return st.one_of(usual, st.sampled_from(KEYS[::-1]), odd)


@cache
def tool_names() -> Text:
    """Up to 64 of the characters that the APIs allow. Shrinks towards `get_weather`."""
    return st.sampled_from(NAMES) | st.text(_NAME_CHARACTERS, max_size=63).map("f{}".format)


@cache
def integers() -> st.SearchStrategy[int]:
    """Small ones, and those past 32, 53 and 64 bits. Shrinks towards 0."""
    return st.integers() | st.sampled_from(INTEGERS)


@cache
def floats() -> st.SearchStrategy[float]:
    """Finite ones, whole and with every digit in use. Shrinks towards 0.0."""
    return st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from(FLOATS)


def json_values(text: Text | None = None) -> st.SearchStrategy[Json]:
    """Any JSON value, with floats such as 1.0, large integers, and strings that look like another type.

    Shrinks towards null, and from a list or an object towards the member that matters.
    """
    return _values(texts() if text is None else text, 3)


@lru_cache(maxsize=32)
def _values(text: Text, depth: int) -> st.SearchStrategy[Json]:
    options: list[st.SearchStrategy[Json]] = [
        st.none(),
        st.booleans(),
        integers(),
        floats(),
        _one_option(text),
        _one_option(texts("lookalikes")),
    ]
    if depth:
        inner = _values(text, depth - 1)
        options += [st.lists(inner, max_size=3), st.dictionaries(keys(), inner, max_size=3)]
    return st.one_of(*options, st.sampled_from(SHAPED).map(deepcopy))


@st.composite
def _one_option(draw: st.DrawFn, text: Text) -> str:
    """`one_of` would count each option of `text` as one of its own, and draw little but strings."""
    return draw(text)
