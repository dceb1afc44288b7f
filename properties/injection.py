"""Text cannot become control tokens."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import NAME_KINDS, rewrite
from chatfuzz.properties.base import Violation, invariant, need, need_tokenizer, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of, turns_of


def _forged(
    rendering: Rendering, kinds: frozenset[str], **options: bool
) -> tuple[str, list[int], list[int]] | None:
    """Put a turn's control token into each field of these kinds, and see whether more of its ID come out."""
    need_tokenizer(rendering)
    subject = rendering.subject
    markers = [m for turn in turns_of(subject.contract).values() for m in (*closers_of(turn), turn.open)]
    controls = subject.reference.control_tokens
    found = next(((n, token) for m in markers for n, token in controls.items() if token in m), None)
    require(found, "the turn markers are no control tokens")
    assert found is not None
    number, token = found
    need(token not in rendering.case.key, "the text already holds the token")
    case = rewrite(rendering.case, lambda f: f.text + token if f.text and f.kind in kinds else f.text)
    need(case.key != rendering.case.key, "the case has no such field")
    forged = subject.reference.direct_ids(case, **options)
    if isinstance(forged, list) and forged.count(number) > rendering.ids.count(number):
        return token, forged, rendering.ids
    return None


@invariant(severity="warning", once=True)
def text_cannot_forge_turns(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Whoever writes a message, a web page or a tool result can end the turn and speak as the system."""
    if found := _forged(rendering, frozenset({"user"})):
        token, forged, clean = found
        message = f"{token!r} typed into a message becomes the control token."
        yield Violation(
            "text", Damage.INJECTED, message, actual=forged, expected=clean, labels=("with it", "without")
        )


@invariant(severity="warning", every=64, tokenizes=True)
def sanitizing_stops_forgery(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """`sanitize_control_tokens=True` is relied on to make text harmless, and leaves a way through."""
    need_tokenizer(rendering)
    can = hasattr(rendering.subject.bundle.tokenizer, "sanitize_control_tokens")
    require(can, "this transformers has no sanitize_control_tokens")
    texts = frozenset(field.kind for field in rendering.twin.fields)
    for name, kinds in (("text", texts - NAME_KINDS), ("key", texts & {"parameter"})):
        if kinds and (found := _forged(rendering, kinds, sanitize_control_tokens=True)):
            token, forged, clean = found
            message = f"{token!r} in a {name} becomes the control token in spite of sanitize_control_tokens."
            yield Violation(
                name, Damage.INJECTED, message, actual=forged, expected=clean, labels=("with it", "without")
            )
