"""The markers of user, assistant and system turns, from what stands between their texts."""

from __future__ import annotations

import re

from chatfuzz.contracts.schema import Turn
from chatfuzz.inference.atoms import atoms, markers, shared_end, shared_start
from chatfuzz.inference.prober import Prober, after, before


def infer_turns(prober: Prober) -> None:
    lead = "" if prober.see("user") else "system "
    first = len(lead.split())

    def end(outline: str, kind: str, mode: str) -> str | None:
        located = prober.see(lead + outline, mode)  # type: ignore[arg-type]
        return after(located, kind, first + len(outline.split()) - 1)

    history = prober.see(lead + "user assistant user assistant user")
    pair = prober.see(lead + "user assistant")
    asked = before(history, "assistant", first + 1)
    asked = before(pair, "assistant") if asked is None else asked
    answered = before(history, "user", first + 2)
    open_end = end("user assistant user", "user", "answer") or end("user", "user", "answer") or ""
    user_end = end("user assistant user", "user", "closed")
    user_end = end("user", "user", "closed") or "" if user_end is None else user_end
    answer_end = end("user assistant", "assistant", "closed") or ""
    start = before(prober.see(lead + "user"), "user")
    if asked is None or answered is None or start is None or before(history, "assistant", first + 1) is None:
        prober.notes.append("No turn markers were inferred: the template does not show a whole conversation.")
        return
    eos = prober.subject.bundle.special_tokens.get("eos_token")
    if eos and user_end.rstrip().endswith(eos) and user_end.count(eos) > open_end.count(eos):
        prober.learn("tokens", eos_ends_transcript=answer_end.rstrip().endswith(eos))
        user_end = user_end.rstrip().removesuffix(eos)
        if answer_end.count(eos) > answered.count(eos):
            answer_end = answer_end.rstrip().removesuffix(eos)

    user_close, header, answer_end = _after_user(
        prober, asked, answered, start, open_end, user_end, answer_end
    )
    later = before(history, "user", first + 4) or answered
    answer_close, user_open = _after_answer(answered, later, answer_end, start, user_close)
    others = [answer_end.strip()] if markers(answer_end) and answer_close.strip() not in answer_end else []
    if not _tells_apart(header, user_open) and (full := asked[len(user_close) :]).strip():
        header = _before_reasoning(prober, full)
    user = Turn(open=user_open, close=user_close)
    prober.learn("turns", user=user, assistant=Turn(open=header, close=answer_close, other_closes=others))
    _instructions(prober, user, answer_close)


def _tells_apart(header: str, user_open: str) -> bool:
    return bool(re.search(r"\w", header)) and not user_open.lstrip().startswith(header.strip())


def _before_reasoning(prober: Prober, text: str) -> str:
    reasoning = prober.contract.reasoning
    for marker in filter(None, (reasoning.open, reasoning.close)):
        text = text.partition(marker)[0]
    return text


def _after_user(
    prober: Prober, asked: str, answered: str, start: str, open_end: str, user_end: str, answer_end: str
) -> tuple[str, str, str]:
    """The user's closer, the assistant's header, and the end of a transcript without any stray header."""
    close = shared_start(user_end, open_end, asked)
    stray = shared_end(user_end.rstrip(), answer_end.rstrip())
    always = (
        stray.strip()
        and re.search(r"\w", stray)
        and stray.strip() not in answered
        and stray.strip() in open_end
    )
    if always and _before_reasoning(prober, stray).strip() in asked:
        # The header follows any last message, whatever the flag says.
        close = _leading_closer(user_end, answered, start) or user_end[: user_end.find(stray.strip())]
        header = _before_reasoning(prober, user_end[len(close) :]).strip()
        answer_end = answer_end[: answer_end.rfind(header)] if header and header in answer_end else answer_end
    elif not close.strip():
        close = _leading_closer(asked, answered, start) or close
    in_history = _before_reasoning(prober, asked[len(close) :] if asked.startswith(close) else asked)
    asking = _before_reasoning(prober, open_end[len(close) :] if open_end.startswith(close) else "")
    if not in_history.strip() and open_end.rstrip() == user_end.rstrip():
        prober.learn(
            "generation",
            flag="no_effect",
            starts_after_user=0,
            starts_after_result=0,
            starts_after_assistant=0,
        )
        return close, "", answer_end
    if not in_history.strip() or not asking.strip():
        return close, in_history if in_history.strip() else asking if asking.strip() else "", answer_end
    return close, shared_start(in_history.lstrip(), asking.lstrip()), answer_end


def _leading_closer(text: str, answered: str, start: str) -> str:
    """A marker that follows both speakers' text, with more after it, and that no prompt begins with."""
    first = next(iter(atoms(text.lstrip())), "")
    rest = text.lstrip()[len(first) :]
    opens = markers(start)[:1] == [first] or (markers(start)[1:2] == [first] and len(markers(start)) <= 3)
    if markers(first) and answered.lstrip().startswith(first) and markers(rest) and not opens:
        return text[: len(text) - len(rest.lstrip())]
    return ""


def _after_answer(answered: str, later: str, answer_end: str, start: str, user_close: str) -> tuple[str, str]:
    """The assistant's closer and the user's opener."""
    close = shared_start(answer_end, answered)
    rest = answered[len(close) :]
    if (
        not rest.strip()
        and (opener := shared_end(start, answered)).strip()
        and opener.strip() != user_close.strip()
    ):
        # The next user's opener is written with the answer.
        opener = opener.lstrip().removeprefix(user_close.strip())
        return answered[: len(answered) - len(opener)], opener
    if not close.strip():
        first = next(iter(atoms(answered.lstrip())), "")
        remainder = answered.lstrip()[len(first) :]
        shared = shared_end(start, answered)
        is_closer = first == user_close.strip() or first not in shared
        if markers(first) and remainder.strip() and is_closer and shared.strip():
            close, rest = answered[: len(answered) - len(remainder.lstrip())], remainder.lstrip()
    rest = shared_end(rest, later)
    opener = shared_end(start, rest)
    return close, (opener if re.search(r"\w", opener) or not markers(rest) else rest).lstrip()


def _instructions(prober: Prober, user: Turn, answer_close: str) -> None:
    """The system turn. A closer that every other turn has is the system's too, whether or not it is written."""
    located = prober.see("system user")
    lead, trail = before(located, "system"), after(located, "system")
    if located is None or lead is None or trail is None:
        lead, trail = before(prober.see("user"), "user") or "", None
    opener = user.open.strip()
    universal = user.close if user.close.strip() and user.close.strip() == answer_close.strip() else ""
    between = trail.rpartition(opener)[0] if trail and opener and opener in trail else None
    own = user.close if between and user.close.strip() and user.close.strip() in between else ""
    close = own or (markers(between or "") or [""])[-1]
    developer = before(prober.see("developer user"), "developer") or ""
    found = {role: _spelt_like(user.open, role, lead + developer) for role in ("system", "developer")}
    for role, marker in found.items():
        if marker:
            prober.learn("turns", **{role: Turn(open=marker, close=universal or close)})
    if found["system"] or between is None:
        return
    if found["developer"] and found["developer"] in lead:
        prober.learn("turns", system=prober.contract.turns.developer)
    elif opener in lead:
        prober.learn("turns", system=user)
    else:
        bos = prober.subject.bundle.special_tokens.get("bos_token") or ""
        always = shared_start(lead, before(prober.see("user"), "user") or "")
        own_marker = (
            lead[len(always) :] if always.strip() and opener not in always and len(always) < 30 else lead
        )
        own_marker = own_marker.lstrip().removeprefix(bos)
        short = len(own_marker) <= 40 and own_marker.strip() and opener not in own_marker
        prober.learn("turns", system=Turn(open=own_marker.lstrip(), close=close) if short else Turn())


def _spelt_like(user_open: str, role: str, text: str) -> str:
    """The user's opener with another role's name in it, if the prompt really has that."""
    for spell in (str.lower, str.title, str.upper):
        marker = user_open.replace(spell("user"), spell(role))
        if marker != user_open and marker.strip() in text:
            return shared_start(marker, text[text.index(marker.strip()) :])
    return ""
