"""The markers of user, assistant and system turns, from what stands between their texts."""

from __future__ import annotations

import re
from dataclasses import dataclass

from chatfuzz.contracts.schema import Turn
from chatfuzz.data.case import Mode
from chatfuzz.inference.atoms import atoms, is_pair, markers, shared_end, shared_start
from chatfuzz.inference.prober import Prober, after, before

_LONGEST_OPENER = 80


@dataclass
class _Gaps:
    """The template's own text at each place of a plain conversation."""

    start: str
    asked: str
    """Between a question and its answer."""
    answered: str
    """Between an answer and the next question."""
    answered_again: str
    asking: str
    """After the last question, with the flag on."""
    user_end: str
    """Likewise with the flag off."""
    answer_end: str
    between_users: str | None


def infer_turns(prober: Prober) -> None:
    gaps = _gaps(prober)
    if gaps is None:
        prober.notes.append("No turn markers were inferred: the template does not show a whole conversation.")
        return
    _trailing_eos(prober, gaps)
    answer_close, user_open = _after_answer(gaps)
    user_close, header = _after_user(prober, gaps, answer_close, user_open)
    instructed = before(prober.see("system user assistant user"), "assistant") or header
    if header.strip() not in instructed and markers(steady := shared_end(header, instructed)):
        header = steady
    ending = gaps.answer_end.partition(header.strip())[0] if header.strip() else gaps.answer_end
    others = markers(ending)[-1:] if answer_close.strip() not in ending else []
    if max(len(header), len(user_open)) > _LONGEST_OPENER:
        prober.notes.append("A turn begins with a long passage, so its marker is left for a person to state.")
        header, user_open = ("" if len(text) > _LONGEST_OPENER else text for text in (header, user_open))
    user_open, header = _outer(user_open, gaps.asked), _outer(header, gaps.answered)
    user = Turn(open=user_open, close=user_close)
    prober.learn("turns", user=user, assistant=Turn(open=header, close=answer_close, other_closes=others))
    _instructions(prober, user, answer_close)
    _common_closer(prober)


def _common_closer(prober: Prober) -> None:
    """Of three turns that open alike, two with one closer show that the third lacks it."""
    turns = {
        role: turn
        for role in ("system", "user", "assistant")
        if (turn := getattr(prober.contract.turns, role))
    }
    starts = {"".join(markers(turn.open)[:1]) for turn in turns.values()}
    closers = [turn.close.strip() for turn in turns.values() if turn.close]
    if (
        len(turns) == 3
        and len(starts) == 1
        and "" not in starts
        and len(closers) == 2 == closers.count(closers[0])
    ):
        prober.learn(
            "turns", **{role: turn.model_copy(update={"close": closers[0]}) for role, turn in turns.items()}
        )


def _outer(opener: str, following: str) -> str:
    """Without a last marker that only wraps text, and so is not there before an image or a call."""
    own = markers(opener)
    wraps = (
        len(own) > 2 and opener.endswith(own[-1]) and any(is_pair(own[-1], m) for m in markers(following)[:1])
    )
    return opener.removesuffix(own[-1]) if wraps else opener


def _gaps(prober: Prober) -> _Gaps | None:
    lead = "" if prober.see("user") else "system "
    first = len(lead.split())

    def end(outline: str, mode: Mode) -> str | None:
        words = outline.split()
        return after(prober.see(lead + outline, mode), words[-1], first + len(words) - 1)

    history = prober.see(lead + "user assistant user assistant user")
    found = (
        before(prober.see(lead + "user"), "user"),
        before(history, "assistant", first + 1),
        before(history, "user", first + 2),
        before(history, "user", first + 4),
    )
    start, asked, answered, again = found
    if start is None or asked is None or answered is None or again is None:
        return None
    ends = (
        end("user assistant user", "answer"),
        end("user assistant user", "closed"),
        end("user assistant", "closed"),
    )
    asking, user_end, answer_end = (text or "" for text in ends)
    users = before(prober.see(lead + "user user"), "user", first + 1)
    return _Gaps(start, asked, answered, again, asking, user_end, answer_end, users)


def _trailing_eos(prober: Prober, gaps: _Gaps) -> None:
    eos = prober.subject.bundle.special_tokens.get("eos_token")
    if eos and gaps.user_end.rstrip().endswith(eos) and gaps.user_end.count(eos) > gaps.asking.count(eos):
        prober.learn("tokens", eos_ends_transcript=gaps.answer_end.rstrip().endswith(eos))
        gaps.user_end = gaps.user_end.rstrip().removesuffix(eos)
        if gaps.answer_end.count(eos) > gaps.answered.count(eos):
            gaps.answer_end = gaps.answer_end.rstrip().removesuffix(eos)


def _split_after(text: str, marker: str) -> tuple[str, str]:
    """The marker with the white space that follows it, and the rest of the text."""
    rest = text.partition(marker)[2]
    return marker + rest[: len(rest) - len(rest.lstrip())], rest.lstrip()


def _after_answer(gaps: _Gaps) -> tuple[str, str]:
    """The assistant's closer and the user's opener. A closer is one marker: words alone close nothing."""
    answered = gaps.answered
    opener = shared_end(gaps.start, answered)
    ending = shared_start(gaps.answer_end, answered)
    candidates = markers(ending)
    # What both share may run on into the next opener, where a header follows any last message.
    runs_on = gaps.answer_end[len(ending) :].strip() or not answered[len(ending) :].strip()
    if len(candidates) > 1 and runs_on and answered[answered.rindex(candidates[-1]) :].strip() in opener:
        candidates.pop()
    if not candidates and (first := markers(answered)[:1]) and answered.lstrip().startswith(first[0]):
        rest = answered.partition(first[0])[2]
        shared = (
            first[0] in gaps.asked
            and (markers(rest) or re.search(r"\w", rest))
            and markers(gaps.start)[:1] != first
        )
        if rest.strip() and opener.strip() and (first[0] not in opener or (shared and markers(rest))):
            candidates = first
    close, rest = _split_after(answered, candidates[-1]) if candidates else ("", answered)
    # What varies from turn to turn, such as a round's number, is left out. A marker that goes missing is not.
    steady = shared_end(rest, gaps.answered_again)
    rest = steady if re.search(r"\w", steady) else rest
    opener = shared_end(gaps.start, rest)
    return close, (opener if re.search(r"\w", opener) or not markers(rest) else rest).lstrip()


def _before_reasoning(prober: Prober, text: str, terminator: str) -> str:
    reasoning = prober.contract.reasoning
    for marker in {reasoning.open, reasoning.close} - {"", terminator}:
        text = text.partition(marker)[0]
    return text


def _after_user(prober: Prober, gaps: _Gaps, answer_close: str, user_open: str) -> tuple[str, str]:
    """The user's closer and the assistant's header."""
    terminator = answer_close.strip()
    asked, asking, user_end = (
        _before_reasoning(prober, text, terminator) for text in (gaps.asked, gaps.asking, gaps.user_end)
    )
    if terminator and re.search(r"\w", asked.partition(terminator)[2]):
        (close, in_history), in_prompt = _split_after(asked, terminator), _split_after(asking, terminator)[1]
    else:
        ending = shared_start(user_end, asking, asked)
        if stray := _stray_header(gaps, ending, user_open):
            ending = ending[: ending.rindex(stray)]
        close = _split_after(ending, markers(ending)[-1])[0] if markers(ending) else ""
        in_history, in_prompt = asked[len(ending) :].lstrip(), asking[len(ending) :].lstrip()
        if gaps.between_users and close.strip() not in gaps.between_users:
            close = ""
    if not in_history.strip() and gaps.asking.rstrip() == gaps.user_end.rstrip():
        none = {"starts_after_user": 0, "starts_after_result": 0, "starts_after_assistant": 0}
        prober.learn("generation", flag="no_effect", **none)
        return close, ""
    if not in_history.strip():
        return close, in_prompt if markers(in_prompt) or in_prompt.rstrip().endswith(":") else ""
    # A switch that is written after the user's text belongs to that turn, and changes with the arguments.
    in_history, in_prompt = (re.sub(r"\A/\w+\s*", "", text) for text in (in_history, in_prompt))
    header = shared_start(in_history, in_prompt)
    tells_apart = re.search(r"\w", header) and not user_open.startswith(header.strip())
    return close, header if tells_apart else in_history if re.search(r"\w", in_history) else ""


def _stray_header(gaps: _Gaps, ending: str, user_open: str) -> str:
    """A header written whatever the flag says: it ends an answer too, or does not follow every user."""
    after_any = shared_end(ending.rstrip(), gaps.answer_end.rstrip()).strip()
    if re.search(r"\w", after_any) and after_any not in gaps.answered:
        return after_any
    if gaps.between_users and user_open.strip() and user_open.strip() in gaps.between_users:
        own = ending[len(shared_start(ending, gaps.between_users)) :].strip()
        return own if re.search(r"\w", own) and not own.startswith("/") else ""
    return ""


def _instructions(prober: Prober, user: Turn, answer_close: str) -> None:
    """The system turn. A closer that all other turns have is the system's too, written or not."""
    located = prober.see("system user")
    plain = before(prober.see("user"), "user") or ""
    lead, trail = before(located, "system"), after(located, "system")
    lead = plain if lead is None else lead
    opener = user.open.strip()
    between = trail.rpartition(opener)[0] if trail and opener and opener in trail else None

    def turn(marker: str, like_user: bool) -> Turn:
        shares = user.close.strip() and user.close.strip() in (between or "")
        if shares or (like_user and user.close.strip() == answer_close.strip() != ""):
            return Turn(open=marker, close=user.close)
        own = markers(between or "")
        paired = [close for close in own if any(is_pair(other, close) for other in markers(marker))]
        direct = own[:1] if own and (between or "").lstrip().startswith(own[0]) and len(own) == 1 else []
        return Turn(open=marker, close="".join((paired or direct)[:1]))

    others = (
        before(prober.see(outline), "developer") or ""
        for outline in ("developer user", "user developer user")
    )
    written = lead + "".join(others)
    found = {role: _spelt_like(user.open, role, written) for role in ("system", "developer")}
    prober.learn("turns", **{role: turn(marker, True) for role, marker in found.items() if marker})
    if found["system"] or between is None:
        return
    if found["developer"] and found["developer"] in lead:
        prober.learn("turns", system=prober.contract.turns.developer)
    elif opener in lead:
        prober.learn("turns", system=user)
    else:
        always = shared_start(lead, plain)
        own = lead[len(always) :] if lead[len(always) :].strip() and len(always) < 30 else lead
        own = own.lstrip().removeprefix(prober.subject.bundle.special_tokens.get("bos_token") or "").lstrip()
        own = "".join(own.partition("\n")[:2])
        again = shared_end(own, before(prober.see("system system user"), "system", 1) or "")
        own = again if markers(again) else own
        # What a prompt without a system message has just before its question is no system marker.
        own = "" if plain.strip().removesuffix(opener).strip().endswith(own.strip()) else own
        prober.learn("turns", system=turn(own, False) if 0 < len(atoms(own.strip())) <= 6 else Turn())


def _spelt_like(user_open: str, role: str, text: str) -> str:
    """The user's opener with another role's name in it, if the prompt really has that."""
    for spell in (str.lower, str.title, str.upper):
        marker = user_open.replace(spell("user"), spell(role))
        if marker != user_open and marker.strip() in text:
            return shared_start(marker, text[text.index(marker.strip()) :])
    return ""
