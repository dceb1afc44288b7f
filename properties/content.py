"""Text arrives as it was sent."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.extent import characters_between
from chatfuzz.data.fields import MESSAGE_KINDS, Field, rewrite
from chatfuzz.properties.base import Violation, invariant, need_tokenizer
from chatfuzz.properties.damage import damage_in
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import any_of, contains_any

_KINDS = MESSAGE_KINDS | {"reasoning", "document", "document_title"}


@invariant()
def text_intact(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model reads other text than was sent: code loses its indentation, names their letters."""
    return damage_in(rendering, _KINDS)


@invariant()
def text_leaves_frame_alone(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """What a text or a name says changes the prompt around it: a parameter goes, a block repeats."""
    reframing = rendering.alignment.reframing
    if reframing is None:
        return
    if reframing.surplus >= 0 and rendering.subject.inferred and _is_tested(rendering):
        return
    if reframing.surplus > 0 and _is_dropped_elsewhere(rendering, reframing.field):
        return
    if rendering.case.tools and not _with_unlisted_calls(rendering).alignment.reframing:
        return  # The template looks each call up among the tools, and a twin's calls are of none of them.
    message = "With this text, the template writes something else around it than with any other"
    if field := reframing.field:
        fate = "is lost or changed" if reframing.surplus < 0 else "is shown too often"
        message += f": the {field.kind.replace('_', ' ')} text {field.text[:60]!r} {fate}"
    yield Violation("prompt", Damage.REFRAMED, f"{message}.", char=reframing.char)


def _with_unlisted_calls(rendering: Rendering) -> Rendering:
    def unlisted(field: Field) -> str:
        return f"call{field.message}x{field.group}" if field.kind == "call_name" else field.text

    return rendering.variant(rewrite(rendering.case, unlisted))


def _is_dropped_elsewhere(rendering: Rendering, field: Field | None) -> bool:
    """A text that the twin loses once may be shown each time that it is sent. The loss is the fault."""
    fields, shown = enumerate(rendering.twin.fields), rendering.located.shown
    return field is not None and any(f.text == field.text and n not in shown for n, f in fields)


def _is_tested(rendering: Rendering) -> bool:
    """Whether the case holds a word that the template looks for, and so may answer to on purpose."""
    analysis = rendering.subject.analysis
    words = [word for word in analysis.searched | analysis.compared if len(word) > 2 and word.strip()]
    return any(contains_any(f.text, words) for f in rendering.twin.fields if f.kind in MESSAGE_KINDS)


@invariant(tokenizes=True)
def ids_decode_to_text(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The tokenizer loses or changes characters, so the model cannot see or repeat them."""
    need_tokenizer(rendering)
    reference = rendering.subject.reference
    text, decoded = rendering.text, reference.decode(rendering.ids)
    if decoded == text:
        return
    form = contract.tokens.normalization
    # Tokenizers put in and take out white space beside control tokens by design, so compare between them.
    controls = any_of(tuple(token for token in reference.control_tokens.values() if token in text))
    sent = [
        p.strip() if form == "none" else unicodedata.normalize(form, p).strip() for p in controls.split(text)
    ]
    back = [piece.strip() for piece in controls.split(decoded)]
    if sent == back:
        return
    spacing = ["".join(piece.split()) for piece in sent] == ["".join(piece.split()) for piece in back]
    # SentencePiece writes a space as U+2581, so that character itself comes back as a space.
    by_design = [piece.replace("\u2581", " ").strip() for piece in sent] == back and _marks_spaces(rendering)
    yield Violation(
        "ids",
        Damage.SPACING if spacing else Damage.ALTERED,
        "Decoding the IDs does not give the text back.",
        "warning" if by_design else None,
        actual=decoded,
        expected=text,
        labels=("decoded", "rendered"),
        site="white space" if spacing else None,  # Any white space that shows it shows the same fault.
        extent=frozenset() if spacing else characters_between("".join(sent), "".join(back)),
    )


def _marks_spaces(rendering: Rendering) -> bool:
    tokenizer = rendering.subject.bundle.tokenizer
    return tokenizer is not None and "\u2581" in "".join(tokenizer.tokenize("a b"))
