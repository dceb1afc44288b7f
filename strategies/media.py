"""Image, audio and video parts, and documents."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from hypothesis import strategies as st

from chatfuzz.data.case import Json
from chatfuzz.strategies.recipes import from_recipe
from chatfuzz.strategies.text import make_text
from chatfuzz.strategies.tools import Text


def make_parts(random: Random, text: Text, kinds: Sequence[str]) -> list[Json]:
    parts: list[Json] = [{"type": random.choice(kinds)} for _ in range(random.randint(1, 3))]
    parts.insert(random.randint(0, len(parts)), {"type": "text", "text": text()})
    return parts


def make_documents(random: Random, text: Text) -> list[Json]:
    return [{"title": text(), "text": text()} for _ in range(random.randint(1, 3))]


def media_parts(*kinds: str) -> st.SearchStrategy[list[Json]]:
    """A user's content: text among parts of these kinds, by default image, audio and video."""
    kinds = kinds or ("image", "audio", "video")
    return from_recipe(lambda random: make_parts(random, lambda: make_text(random, blank=False), kinds))


def documents() -> st.SearchStrategy[list[Json]]:
    return from_recipe(lambda random: make_documents(random, lambda: make_text(random, blank=False)))
