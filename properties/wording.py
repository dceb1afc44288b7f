"""What a template says about a feature is absent when the request does not use it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from contextlib import suppress

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Json
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import SCHEMA_KINDS
from chatfuzz.properties.base import NotApplicable, Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering

_BREAK = re.compile(r"\n|(?<=[.!?:])\s|[{}]|<\|[^<>]*\|>")
_STATEMENT = re.compile(r"\w+ \w+ \w|^[#<\[]")
_DENIAL = re.compile(r"\b(no|not|never|none)\b", re.IGNORECASE)


def _said(rendering: Rendering, kinds: Container[str], topic: str, **feature: Json) -> list[str]:
    """The sentences that name a feature in the passages before and after its fields."""
    sentences: list[str] = []
    for outline in ("system user", "user"):
        with suppress(NotApplicable):
            located = rendering.variant(build.conversation(outline, **feature)).canonical.located
            places = [place for place, anchor in enumerate(located.anchors) if anchor.kind in kinds]
            need(places, "the feature is not shown")
            lead, trail = (_sentences(located.glue[gap], topic) for gap in (places[0], places[-1] + 1))
            # A default system prompt may say what it likes, so there only the nearest sentence counts.
            nearest = _sentences(located.glue[places[0]].split("{")[0].strip()[-60:], topic)
            sentences += nearest[-1:] if outline == "user" else [*lead, *trail]
    return list(dict.fromkeys(sentences))


def _sentences(text: str, topic: str) -> list[str]:
    """Neither a bare label nor a denial tells the model that it has something."""
    pieces = (piece.strip() for piece in _BREAK.split(text) if re.search(topic, piece, re.IGNORECASE))
    return [piece for piece in pieces if _STATEMENT.search(piece) and not _DENIAL.search(piece)]


def _unasked(rendering: Rendering, field: str, sentences: list[str]) -> Iterator[Violation]:
    text = rendering.located.text
    for sentence in sentences:
        if (place := text.find(sentence)) >= 0:
            message = f"Without {field}s, the prompt still speaks of them: {sentence[:120]!r}."
            yield Violation(field, Damage.UNASKED, message, twin_char=place)


@invariant(severity="warning")
def no_tool_prompt_without_tools(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A model that is told of tools when there are none makes up calls."""
    require(contract.tools.supported, "the family has no tool support")
    need(rendering.features.isdisjoint({"tools", "calls", "documents"}), "the case uses tools")
    said = rendering.subject.learnt(
        "tool wording", lambda: _said(rendering, SCHEMA_KINDS, "tool|function", tools=[build.plain_tool()])
    )
    return _unasked(rendering, "tool", said)


@invariant(severity="warning")
def no_document_prompt_without_documents(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A model that is told to answer from documents when there are none refuses, or makes up sources."""
    require(contract.content.documents, "the family shows no documents")
    need(rendering.features.isdisjoint({"tools", "calls", "documents"}), "the case has documents or tools")
    kinds, documents = ("document", "document_title"), [{"title": "H1", "text": "B1"}]
    said = rendering.subject.learnt(
        "document wording", lambda: _said(rendering, kinds, "document|source|context", documents=documents)
    )
    return _unasked(rendering, "document", said)
