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
    rendering: Rendering, field: str, kinds: frozenset[str], message: str, **options: bool
) -> Iterator[Violation]:
    """Compare the IDs with a turn's control token in each field of these kinds, and with none there."""
    need_tokenizer(rendering)
    subject = rendering.subject
    markers = [m for turn in turns_of(subject.contract).values() for m in (*closers_of(turn), turn.open)]
    controls = subject.reference.control_tokens
    found = next(((n, token) for m in markers for n, token in controls.items() if token in m), None)
    require(found, "the turn markers are no control tokens")
    assert found is not None
    number, token = found
    given = rendering.case
    harmless = rewrite(given, lambda f: f.text.replace(token, "") if f.kind in kinds else f.text)
    case = given
    if harmless.key == given.key:
        case = rewrite(given, lambda f: f.text + token if f.text and f.kind in kinds else f.text)
    need(case.key != harmless.key, "the case has no such field")
    forged, clean = (subject.reference.direct_ids(one, **options) for one in (case, harmless))
    if isinstance(forged, list) and isinstance(clean, list) and forged.count(number) > clean.count(number):
        yield Violation(
            field,
            Damage.INJECTED,
            f"{token!r} {message}",
            actual=forged,
            expected=clean,
            labels=("with it", "without"),
            case=case,
        )


@invariant(severity="warning", once=True)
def text_cannot_forge_turns(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Whoever writes a message, a web page or a tool result can end the turn and speak as the system."""
    return _forged(rendering, "text", frozenset({"user"}), "typed into a message becomes the control token.")


@invariant(severity="warning", every=64, tokenizes=True)
def sanitizing_stops_forgery(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """`sanitize_control_tokens=True` is relied on to make text harmless, and leaves a way through."""
    need_tokenizer(rendering)
    can = hasattr(rendering.subject.bundle.tokenizer, "sanitize_control_tokens")
    require(can, "this transformers has no sanitize_control_tokens")
    texts = frozenset(field.kind for field in rendering.twin.fields)
    for name, kinds in (("text", texts - NAME_KINDS), ("key", texts & {"parameter"})):
        message = f"in a {name} becomes the control token in spite of sanitize_control_tokens."
        if kinds:
            yield from _forged(rendering, name, kinds, message, sanitize_control_tokens=True)
