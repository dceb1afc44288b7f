"""Media parts and documents reach the prompt."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.refusals import media_kind
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import MARKER, any_of


@invariant()
def one_placeholder_per_part(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The processor pairs placeholders with images by position, so it raises, or shows the wrong one."""
    placeholders: dict[str, str] = {str(kind): text for kind, text in contract.content.media.items()}
    require(placeholders, "the family takes no media")
    need(any(isinstance(m.get("content"), list) for m in rendering.case.messages), "the case has no media")
    located = rendering.frame
    parts = [p for m in located.case.messages if isinstance(m.get("content"), list) for p in m["content"]]
    need(all(part.get("type") in ("text", *placeholders) for part in parts), "a server converts such parts")
    wanted = [placeholders.get(media_kind(part)) or part["text"] for part in parts]
    shown = [
        item
        for item in wanted
        if item in placeholders.values() or (MARKER.fullmatch(item) and item in located.text)
    ]
    found = any_of((*placeholders.values(), *shown)).findall(located.text)
    for kind, placeholder in placeholders.items():
        if (count := found.count(placeholder)) != shown.count(placeholder):
            message = f"There are {shown.count(placeholder)} {kind} parts, and {count} of {placeholder!r}."
            yield Violation(
                "media", Damage.LOST if count < shown.count(placeholder) else Damage.DUPLICATED, message
            )
            return
    if found != shown and not contract.content.media_first and len(found) == len(shown):
        yield Violation("media", Damage.REORDERED, "The placeholders do not stand where their parts do.")


@invariant()
def documents_shown(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model answers without a source that it was meant to ground its answer in."""
    require(contract.content.documents, "the family shows no documents")
    need(rendering.case.documents, "the case has no documents")
    shown = rendering.frame.shown
    for number, field in enumerate(rendering.twin.fields):
        if field.kind == "document" and number not in shown:
            yield Violation(
                "document", Damage.LOST, f"The document at index {field.group} is silently dropped."
            )
