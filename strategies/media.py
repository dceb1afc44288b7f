"""Image, audio and video parts, and documents."""

from __future__ import annotations

from hypothesis import strategies as st

from chatfuzz.data.case import Json
from chatfuzz.strategies.text import Text, texts


def media_parts(*kinds: str, text: Text | None = None) -> st.SearchStrategy[list[Json]]:
    """A user's content: text among parts of these kinds, by default image, audio and video.

    Shrinks towards the least text before one part of the first kind.
    """

    def content(chosen: list[str], place: int, words: str) -> list[Json]:
        parts: list[Json] = [{"type": kind} for kind in chosen]
        parts.insert(place, {"type": "text", "text": words})
        return parts

    media = st.lists(st.sampled_from(kinds or ("image", "audio", "video")), min_size=1, max_size=3)
    return st.builds(content, media, st.integers(0, 3), texts(blank=False) if text is None else text)


def documents(text: Text | None = None) -> st.SearchStrategy[list[Json]]:
    """Documents, each with a title and a text. Shrinks towards one, with the least text."""
    text = texts(blank=False) if text is None else text
    document = st.builds(lambda title, body: {"title": title, "text": body}, text, text)
    return st.lists(document, min_size=1, max_size=3)
