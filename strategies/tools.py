"""Calls of tools, their ids and their results."""

from __future__ import annotations

import json
from functools import cache, lru_cache
from typing import NamedTuple

from hypothesis import strategies as st

from chatfuzz.data.case import Json
from chatfuzz.strategies.arguments import own_arguments
from chatfuzz.strategies.forms import form
from chatfuzz.strategies.schemas import tool_schemas
from chatfuzz.strategies.text import Text, texts
from chatfuzz.strategies.values import json_values, keys

ID_FORMS = (
    *(
        "call_‹a23›{}",
        "toolu_01‹a21›{}",
        "chatcmpl-tool-‹x31›{}",
        "‹x8›-‹x4›-4‹x3›-a‹x3›-‹x11›{}",
        "call_{}",
        "{}",
    ),
    *("tooluse_‹a9›-‹a9›_{}", "functions.f:{}", "call_‹a24›|fc_‹x50›{}"),
)
"""As the common clients and servers make them. The call's number goes between the braces."""


class Use(NamedTuple):
    tool: Json
    arguments: Json


def tool_uses(text: Text | None = None) -> st.SearchStrategy[Use]:
    """A tool, and valid arguments for it. Shrinks towards `get_weather` with none."""
    return _uses(texts(blank=False) if text is None else text)


@st.composite
def _uses(draw: st.DrawFn, text: Text) -> Use:
    tool = draw(tool_schemas(text))
    return Use(tool, own_arguments(draw, tool, text))


@cache
def id_forms() -> Text:
    """One client's form of call id. Shrinks towards OpenAI's."""
    return st.sampled_from(ID_FORMS).flatmap(form)


def tool_results(text: Text | None = None) -> Text:
    """Text, or JSON in one of the usual layouts. Never blank. Shrinks as `texts` does."""
    return _results(texts(blank=False) if text is None else text)


@lru_cache(maxsize=8)
def _results(text: Text) -> Text:
    def spelt(value: Json, layout: dict[str, Json]) -> str:
        return json.dumps(value, **{"ensure_ascii": False, **layout})

    layouts = st.sampled_from(({}, {"indent": 2}, {"separators": (",", ":")}, {"ensure_ascii": True}))
    value = json_values(text)
    objects, lists = st.dictionaries(keys(), value, max_size=3), st.lists(value, max_size=3)
    return st.one_of(text, st.builds(spelt, objects | lists, layouts))
