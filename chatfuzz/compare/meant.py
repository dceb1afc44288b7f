"""Suspects that have to do with deliberate changes: one that is not declared, or declared and not made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from rapidfuzz.distance import Postfix, Prefix

from chatfuzz.compare import texts
from chatfuzz.compare.difference import Difference
from chatfuzz.data.case import Case, Message, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import fields_of
from chatfuzz.data.situations import INSTRUCTIONS, answered_calls, last_user, leading_instructions

_MOST_KEPT = 12
"""Further messages that an adapter is suspected of keeping, unless it keeps all."""

Suspect = tuple[Difference, Case]


def with_system_prompt(case: Case, text: str) -> Iterator[Suspect]:
    """The ways in which a gateway adds a prompt of its own."""
    hint = "if that is intended, declare it with --expected, or `expected` under [adapter]"
    added = Difference(Damage.SYSTEM_ADDED, f"the adapter adds {texts.quoted(text)}; {hint}")
    prompt, messages = {"role": "system", "content": text}, case.messages
    yield added, case.replace(messages=[prompt, *messages])
    if head := leading_instructions(messages):
        yield added, case.replace(messages=[*head, prompt, *messages[len(head) :]])
        own = text_of(head[0])
        for gap in ("\n\n", "\n", " ", ""):
            for content in (text + gap + own, own + gap + text):
                yield added, case.replace(messages=[prompt | {"content": content}, *messages[1:]])
    others = [message for message in messages if message["role"] not in INSTRUCTIONS]
    for rest in (messages[1:], messages[len(head) :], others) if head else (others,):
        detail = f"the adapter puts {texts.quoted(text)} in place of the request's own; {hint}"
        yield Difference(Damage.SYSTEM_REPLACED, detail), case.replace(messages=[prompt, *rest])


def unmade(original: Case, meant: Case) -> Iterator[Suspect]:
    """The meant request, with a part of it as it came."""
    heads = [leading_instructions(case.messages) for case in (original, meant)]
    came, left = (case.messages[len(head) :] for case, head in zip((original, meant), heads, strict=True))
    dropped = len(came) - len(left)
    for count in dict.fromkeys([*range(1, min(dropped, _MOST_KEPT)), dropped]) if dropped > 0 else ():
        kept = [*heads[1], *came[dropped - count : dropped], *left]
        detail = f"the adapter keeps {count} of the messages that `expected` drops"
        orphan = [ORPHAN] if has_orphan(kept) else []
        fault = Difference(Damage.HISTORY_KEPT, "; ".join([detail, *orphan]), extent=frozenset(orphan))
        yield fault, meant.replace(messages=kept)
        if heads[1]:
            detail = "the system prompt is lost, and older messages take its room"
            cut = Difference(Damage.HISTORY_CUT, detail, extent=frozenset({"the system prompt"}))
            yield cut, meant.replace(messages=kept[len(heads[1]) :])
    if heads[1] and not heads[0]:
        detail = "the system prompt that `expected` adds is missing"
        yield replace(not_made("system"), detail=detail), meant.replace(messages=left)
    yield not_made("system"), meant.replace(messages=[*heads[0], *left])
    yield not_made("schema"), meant.replace(tools=original.tools)


def left_as_it_came(original: Case, meant: Case, expected: str, actual: str) -> str | None:
    """In words, what `expected` takes out and the adapter keeps, if that is all that sets them apart."""
    came, left = ("\0".join(field.text for field in fields_of(case)) for case in (original, meant))

    def words(old: str, new: str) -> str | None:
        start, end = Prefix.similarity(old, new), Postfix.similarity(old, new)
        for piece in (new, new[start : len(new) - end]):
            if len(piece.strip()) > 1 and came.count(piece) > left.count(piece):
                return f"{texts.quoted(piece)} reaches the template, though `expected` takes it out"
        return None

    said = [words(*hunk) for hunk in texts.hunks(expected, actual)]
    return said[0] if said and all(said) else None


def not_made(place: str) -> Difference:
    detail = f"{NOUNS.get(place, place)} reaches the template as it came, though `expected` changes it"
    return Difference(Damage.CHANGE_NOT_MADE, detail, extent=frozenset({place}))


NOUNS = {
    "system": "the system prompt",
    "user": "a user message",
    "assistant": "an assistant message",
    "reasoning": "reasoning",
    "call": "a call's name or id",
    "argument": "an argument",
    "result": "a tool result",
    "schema": "a tool's schema",
    "document": "a document",
}
ORPHAN = "a result is left without its call"


def has_orphan(messages: list[Message]) -> bool:
    return sum(message["role"] == "tool" for message in messages) > len(answered_calls(messages))


def consequences(messages: list[Message], kept: list[int]) -> list[str]:
    """What it means for the model that only these messages are kept."""
    lost = {
        "the system prompt is lost": not set(range(len(leading_instructions(messages)))) <= set(kept),
        "the last user message is lost": last_user(messages) not in (-1, *kept),
        ORPHAN: has_orphan([messages[n] for n in kept]) and not has_orphan(messages),
    }
    return [words for words in lost if lost[words]]
