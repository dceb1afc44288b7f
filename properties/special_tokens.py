"""BOS and EOS stand where they are declared. They are judged on the text, so no tokenizer is needed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Turn
from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, need_tokenizer, require
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of


def _token(rendering: Rendering, name: str) -> str:
    token = rendering.subject.bundle.special_tokens.get(f"{name}_token")
    require(token, f"the tokenizer has no {name.upper()} token")
    return str(token)


@invariant()
def bos_as_declared(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Models lean on a single BOS as their first token: without it, or with two, answers get worse."""
    bos = _token(rendering, "bos")
    text, rule = rendering.frame.text, contract.tokens.bos
    shared = bos == rendering.subject.bundle.special_tokens.get("eos_token")
    if text.startswith(bos * 2) or (not shared and bos * 2 in text):
        yield Violation(
            "bos", Damage.DOUBLED, f"BOS {bos!r} is written twice in a row.", twin_char=text.find(bos * 2)
        )
    elif rule == "start" and not text.startswith(bos):
        damage = Damage.MISPLACED if bos in text and not shared else Damage.MISSING
        yield Violation("bos", damage, f"The prompt does not begin with BOS {bos!r}.", char=0)
    elif rule != "any" and (place := text.find(bos, rule == "start")) >= 0 and not (shared and place):
        yield Violation(
            "bos", Damage.UNEXPECTED, f"BOS {bos!r} stands where none is declared.", twin_char=place
        )


@invariant()
def eos_as_declared(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A missing EOS teaches the model to run on; a stray one tells it that the text is over."""
    eos = _token(rendering, "eos")
    located = rendering.frame
    tokens, case = contract.tokens, located.case
    glue = list(located.glue)
    if eos == rendering.subject.bundle.special_tokens.get("bos_token"):
        glue[0] = glue[0].removeprefix(eos)
    if tokens.eos_ends_transcript and case.mode == "closed":
        if not glue[-1].rstrip().endswith(eos):
            yield Violation("eos", Damage.MISSING, f"The transcript does not end with EOS {eos!r}.")
        glue[-1] = glue[-1].rstrip().removesuffix(eos)
    asks = case.mode == "answer" and case.messages[-1]["role"] == "user"
    asks = asks and len(case.messages) - 1 in located.by_message
    user, assistant = contract.turns.user or Turn(), contract.turns.assistant or Turn()
    declared = eos in user.close + assistant.open
    if asks and not declared and glue[-1].rstrip().endswith(eos):
        yield Violation("eos", Damage.ENDS_PROMPT, f"A prompt for a new answer ends with EOS {eos!r}.")
        glue[-1] = ""
    for gap, text in enumerate(glue):
        violation = _count(located, gap, text, eos)
        # A message that shows no text leaves its markers beside its neighbour's, so they cannot be counted.
        if violation and not located.hides_message_at(violation.twin_char or 0):
            yield violation


def _is_input(anchor: Anchor) -> bool:
    return anchor.message < 0 or anchor.kind in ("system", "user", "result")


def _count(located: Located, gap: int, text: str, eos: str) -> Violation | None:
    rule, messages = located.contract.tokens.eos, located.case.messages
    before = located.anchors[gap - 1] if gap else None
    after = located.anchors[gap] if gap < len(located.anchors) else None
    start = before.end if before else 0
    count = text.count(eos)
    if count > 1 and re.search(rf"{re.escape(eos)}\s*{re.escape(eos)}", text):
        flaws = structure_of(located).flaws
        if any(f.damage == Damage.CLOSED_TWICE and start <= f.char < start + len(text) for f in flaws):
            return None  # EOS is the turn's closer, and the turn is reported.
        message = f"EOS {eos!r} is written twice in a row."
        return Violation("eos", Damage.DOUBLED, message, twin_char=start + text.find(eos), echo=True)
    same = before is not None and after is not None and before.message == after.message
    if count and (rule == "never" or (rule == "after_answer" and before and _is_input(before) and not same)):
        message = f"EOS {eos!r} stands where none is declared."
        return Violation("eos", Damage.UNEXPECTED, message, twin_char=start + text.find(eos))
    finished = before and before.kind == "assistant" and not same and not calls_of(messages[before.message])
    if rule == "after_answer" and before and finished and not count:
        continued = (
            after.kind in ("assistant", "reasoning", "call_name") if after else located.case.mode == "prefill"
        )
        if not continued:
            message = f"A finished answer is not followed by EOS {eos!r}."
            return Violation("eos", Damage.MISSING, message, at=before.message, twin_char=start, echo=True)
    return None


@invariant(severity="warning", once=True)
def default_encoding_keeps_one_bos(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """`tokenizer(text)` adds a BOS of its own, so code that forgets `add_special_tokens=False` sends two."""
    need_tokenizer(rendering)
    require(not contract.tokens.add_special_tokens, "the declared path is the default encoding")
    direct = rendering.ids
    default = rendering.subject.reference.encode(rendering.text, add_special_tokens=True)
    if len(default) > len(direct) and default[0] == default[1] == direct[0]:
        message = "The template writes BOS, and encoding its text with the default settings adds a second."
        yield Violation(
            "bos", Damage.DOUBLED, message, actual=default, expected=direct, labels=("default", "direct")
        )
