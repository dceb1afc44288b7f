"""Is this a chat template at all?"""

from __future__ import annotations

import re

from chatfuzz.inference.atoms import atoms, markers
from chatfuzz.inference.prober import Prober, Stopped, before, find
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.subject import Subject

_PROSE = 12


def why_not_chat(subject: Subject) -> str | None:
    try:
        return _reason(Prober(subject))
    except Stopped:
        return None


def _reason(prober: Prober) -> str | None:
    outcomes = [
        prober.locate(prober.write(o)) for o in ("user", "system user", "user assistant", "tools user")
    ]
    if not any(find(outcome, "user") for outcome in outcomes):
        if all(isinstance(outcome, Failure) and outcome.kind == "crashed" for outcome in outcomes):
            source = "".join(prober.subject.bundle.templates.values())
            # One that reads roles and content may well be a chat template, and its crash is reported.
            return None if "role" in source and "content" in source else "it does not read roles and content"
        if all(isinstance(outcome, Failure) for outcome in outcomes):
            return "it refuses every ordinary conversation"
        compared = prober.subject.analysis.compared
        if "user" not in compared and not compared.isdisjoint({"audio", "image", "video"}):
            return "it takes media from the user, and no text"
        if find(outcomes[2], "assistant") or _writes_turns(prober):
            return None
        return "it shows neither the user's text nor the assistant's"
    history = prober.see("user assistant user assistant user")
    if history is None:
        return None
    shown = [anchor.message for anchor in history.anchors]
    closed = prober.see("user assistant")
    # A chat template that loses history still writes a single exchange as turns, with nothing after them.
    exchange = closed and len(closed.anchors) == 2 and _words("".join(closed.glue[1:])) <= 3
    marked = closed and exchange and markers(closed.glue[1]) and markers(history.glue[-1])
    if len(shown) <= 2 and not marked:
        if _writes_turns(prober):
            return None
        return "it shows at most one exchange of a conversation"
    asked, answered = before(history, "assistant", 1), before(history, "user", 2)
    alike = (
        asked is not None and asked == answered and not re.search("user|assistant|human|model", asked, re.I)
    )
    if alike or (asked == "" and len(atoms(history.glue[0])) <= 1 and len(atoms(answered or "")) <= 1):
        return "it joins the messages without saying who speaks"
    if (
        find(history, "assistant") is None
        and len(set(history.glue[1:-1])) == 1
        and not history.glue[1].strip()
    ):
        return "it joins the user's messages and shows no answers"
    ending, inner = history.glue[-1], "".join(history.glue[1:-1])
    instructs = (
        min(_words(ending), _words(closed.glue[-1] if closed else ending)) > _PROSE > _words(asked or "")
    )
    tokens = prober.subject.bundle.special_tokens.values()
    wrapping = [m for m in markers(ending) if m in history.glue[0] and m not in inner and m not in tokens]
    if instructs or (
        wrapping and not set(markers(ending)) & set(markers(inner)) and _words(history.text) > _PROSE
    ):
        return "it quotes the conversation inside instructions of its own, as a guard or a judge does"
    return None


def _writes_turns(prober: Prober) -> bool:
    """A short frame that says who speaks, and opens an answer on request, even if it loses text."""
    question, answer, asking = (
        prober.see(*probe) for probe in (("user", "closed"), ("assistant", "closed"), ("user", "answer"))
    )
    if question is None or answer is None or asking is None:
        return False
    header = asking.text.removeprefix(question.text)
    return question.text != answer.text and header != asking.text and len(header) > 0 and _words(header) <= 3


def _words(text: str) -> int:
    return len(re.findall(r"\b[^\W\d_]{2,}\b[ ,.]", text))
