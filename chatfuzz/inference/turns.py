"""The markers of user, assistant and system turns.

Between two texts stands the closer of one turn, then the opener of the next. A role's closer is the last
marker of what follows its text whatever comes next. Its opener precedes its text whatever came before.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from chatfuzz.contracts.schema import Turn
from chatfuzz.inference.atoms import atoms, is_pair, markers, shared_end, shared_start
from chatfuzz.inference.prober import Prober, after, before
from chatfuzz.rendering.turns import turns_of

_LONGEST_OPENER = 80
_LONGEST_SYSTEM_OPENER = 6
"""In atoms. Anything longer is a preamble."""


@dataclass
class _Gaps:
    """The template's own text at each place of a plain conversation."""

    opening: str
    """The marker that the first turn begins with, after any that only begins the text."""
    start: str
    """Before the first question."""
    asked: str
    """Between a question and its answer."""
    answered: str
    """Between an answer and the next question."""
    asking: str
    """After the last question, with the flag on."""
    user_end: str
    """Likewise with the flag off."""
    answer_end: str
    between_users: str

    def closer(self, *following: str) -> str:
        """The last marker that these texts share at their start, unless it begins the next turn."""
        shared = markers(shared_start(*(text.lstrip() for text in following)))
        return "".join(
            (shared[: shared.index(self.opening, 1)] if self.opening in shared[1:] else shared)[-1:]
        )


def infer_turns(prober: Prober) -> None:
    gaps = _gaps(prober)
    if gaps is None:
        prober.notes.append("No turn markers were inferred: the template does not show a whole conversation.")
        return
    _trailing_eos(prober, gaps)
    answer_close, user_open = _after_answer(gaps)
    user_close, header = _after_user(prober, gaps, answer_close.strip(), user_open.strip())
    steady = shared_end(header, before(prober.see("system user assistant user"), "assistant") or header)
    header = steady if markers(steady) else header
    if max(len(header), len(user_open)) > _LONGEST_OPENER:
        prober.notes.append("A turn begins with a long passage, so its marker is left for a person to state.")
    user = Turn(open=_opener(user_open, gaps.asked), close=user_close)
    others = markers(gaps.answer_end)[-1:] if answer_close.strip() not in gaps.answer_end else []
    assistant = Turn(open=_opener(header, gaps.answered), close=answer_close, other_closes=others)
    prober.learn("turns", user=user, assistant=assistant)
    _instructions(prober, user, gaps.answered)
    _common_closer(prober)


def _common_closer(prober: Prober) -> None:
    """Turns that open with one marker close with one, apart from an EOS. A role that lacks it has a fault."""
    turns = turns_of(prober.contract)
    starts = {"".join(markers(turn.open)[:1]) for turn in turns.values()}
    closers = {turn.close.strip() for turn in turns.values() if turn.close}
    if len(closers) > 1:
        closers.discard(prober.subject.bundle.special_tokens.get("eos_token", ""))
    only_answers = [role for role, turn in turns.items() if turn.close] == ["assistant"]
    if len(turns) > 2 and len(starts) == len(closers) == 1 and all(starts) and not only_answers:
        closed = {"close": closers.pop()}
        prober.learn(
            "turns", **{role: t.model_copy(update=closed) for role, t in turns.items() if not t.close}
        )


def _gaps(prober: Prober) -> _Gaps | None:
    lead = "" if prober.see("user") else "system "
    first = len(lead.split())
    history = prober.see(f"{lead}user assistant user assistant user")
    start = before(prober.see(f"{lead}user"), "user")
    asked, answered = before(history, "assistant", first + 1), before(history, "user", first + 2)
    if history is None or start is None or asked is None or answered is None:
        return None
    bos = prober.subject.bundle.special_tokens.get("bos_token") or ""
    leading = [marker for marker in markers(history.text)[:2] if marker != bos or bos in answered]
    if not history.text.lstrip().startswith("".join(markers(history.text)[:2])):
        leading = leading[:1]
    return _Gaps(
        next((marker for marker in leading if marker in answered), "".join(leading[:1])),
        start,
        asked,
        answered,
        after(prober.see(f"{lead}user assistant user", "answer"), "user", first + 2) or "",
        after(prober.see(f"{lead}user assistant user", "closed"), "user", first + 2) or "",
        after(prober.see(f"{lead}user assistant"), "assistant") or "",
        before(prober.see(f"{lead}user user"), "user", first + 1) or "",
    )


def _trailing_eos(prober: Prober, gaps: _Gaps) -> None:
    """An EOS that only the flag's being off brings belongs to the transcript, and not to its last turn."""
    eos = prober.subject.bundle.special_tokens.get("eos_token")
    if eos and gaps.user_end.rstrip().endswith(eos) and gaps.user_end.count(eos) > gaps.asking.count(eos):
        ending = gaps.answer_end.rstrip()
        twice = ending.removesuffix(eos).rstrip().endswith(eos)  # That is a fault, and no format.
        prober.learn("tokens", eos_ends_transcript=ending.endswith(eos) and not twice)
        gaps.user_end = gaps.user_end.rstrip().removesuffix(eos)
        if gaps.answer_end.count(eos) > gaps.answered.count(eos):
            gaps.answer_end = gaps.answer_end.rstrip().removesuffix(eos)


def _has_word(text: str) -> bool:
    return re.search(r"\w", text) is not None


def _cut(gap: str, closer: str) -> tuple[str, str]:
    """The closer with the white space that follows it, and the rest of the gap."""
    rest = gap.partition(closer)[2] if closer else gap
    while closer and rest.lstrip().startswith(closer):  # A closer that is doubled is no part of the opener.
        rest = rest.partition(closer)[2]
    return closer and closer + rest[: len(rest) - len(rest.lstrip())], rest.lstrip()


def _opener(text: str, following: str) -> str:
    """Without a last marker that only wraps text, and so is not there before an image or a call."""
    own = markers(text)
    if len(own) > 2 and text.endswith(own[-1]) and is_pair(own[-1], "".join(markers(following)[:1])):
        text = text.removesuffix(own[-1])
    return text if len(text) <= _LONGEST_OPENER else ""


def _after_answer(gaps: _Gaps) -> tuple[str, str]:
    """The assistant's closer and the user's opener."""
    opener = shared_end(gaps.start, gaps.answered)
    closer = gaps.closer(gaps.answered, gaps.answer_end)
    first, *others = markers(gaps.answered) or [""]
    if not closer and opener.strip() and gaps.answered.lstrip().startswith(first):
        # The last answer ends otherwise. A closer is no part of the user's opener, or ends questions too.
        shared = others and first in gaps.asked and first != gaps.opening
        closer = first if first not in opener or shared else ""
    close, rest = _cut(gaps.answered, closer)
    opener = shared_end(gaps.start, rest)
    return close, opener.lstrip() if _has_word(opener) or not markers(rest) else rest


def _after_user(prober: Prober, gaps: _Gaps, terminator: str, user_open: str) -> tuple[str, str]:
    """The user's closer and the assistant's header, which ends where reasoning may begin."""
    texts = [gaps.asked, gaps.asking, gaps.user_end]
    for marker in {prober.contract.reasoning.open, prober.contract.reasoning.close} - {"", terminator}:
        texts = [text.partition(marker)[0] for text in texts]
    if terminator and _has_word(texts[0].partition(terminator)[2]):
        close, rests = _cut(texts[0], terminator)[0], [_cut(text, terminator)[1] for text in texts]
    else:
        apart = user_open and user_open in gaps.between_users
        ending = shared_start(*texts, *[gaps.between_users] if apart else ())
        close, rests = _cut(ending, gaps.closer(ending))[0], [text[len(ending) :].lstrip() for text in texts]
        if gaps.between_users and close.strip() not in gaps.between_users:
            close = ""  # Messages that are merged share one closer.
    # A switch that is written after the user's text belongs to that turn, and changes with the arguments.
    in_history, in_prompt = (re.sub(r"\A/\w+\s*", "", rest) for rest in rests[:2])
    if not in_history and gaps.asking.rstrip() == gaps.user_end.rstrip():
        none = {"starts_after_user": 0, "starts_after_result": 0, "starts_after_assistant": 0}
        prober.learn("generation", flag="no_effect", **none)
        return close, ""
    header = shared_start(in_history, in_prompt)
    if not _has_word(header) or user_open.startswith(header.strip()):
        header = in_history or in_prompt  # The two disagree, and the one that names a speaker is right.
    return close, header if _has_word(header) else ""


def _instructions(prober: Prober, user: Turn, answered: str) -> None:
    """The system and developer turns. A closer that all other turns have is theirs too, written or not."""
    located = prober.see("system user")
    plain = before(prober.see("user"), "user") or ""
    lead, trail = before(located, "system"), after(located, "system") or ""
    lead = plain if lead is None else lead
    opener = user.open.strip()
    between = trail.rpartition(opener)[0] if opener and opener in trail else None

    def turn(marker: str, like_user: bool) -> Turn:
        closer = user.close.strip()
        if closer and (closer in (between or "") or (like_user and closer in answered)):
            return Turn(open=marker, close=user.close)
        own = markers(between or "")
        paired = [close for close in own if any(is_pair(other, close) for other in markers(marker))]
        direct = own if len(own) == 1 and trail.lstrip().startswith(own[0]) else []
        return Turn(open=marker, close="".join((paired or direct)[:1]))

    written = lead + "".join(
        before(prober.see(outline), "developer") or ""
        for outline in ("developer user", "user developer user")
    )
    found = {role: _spelt_like(user.open, role, written) for role in ("system", "developer")}
    prober.learn("turns", **{role: turn(marker, True) for role, marker in found.items() if marker})
    if found["system"] or between is None:
        return
    turns = prober.contract.turns
    borrowed = [other for other in (turns.developer, user) if other and other.open.strip() in lead]
    own = _system_opener(prober, lead, plain.strip().removesuffix(opener))
    prober.learn("turns", system=borrowed[0] if borrowed else turn(own, False) if own else Turn())


def _system_opener(prober: Prober, lead: str, without: str) -> str:
    """The short first line that stands before a system message, and not there in a prompt without one."""
    bos = prober.subject.bundle.special_tokens.get("bos_token") or ""
    line = "".join(lead.lstrip().removeprefix(bos).lstrip().partition("\n")[:2])
    again = shared_end(line, before(prober.see("system system user"), "system", 1) or "")
    line = again if _has_word(again) else line
    own = len(atoms(line.strip())) <= _LONGEST_SYSTEM_OPENER and not without.strip().endswith(line.strip())
    return line if own else ""


def _spelt_like(user_open: str, role: str, text: str) -> str:
    """The user's opener with another role's name in it, if the prompt really has that."""
    for spell in (str.lower, str.title, str.upper):
        marker = user_open.replace(spell("user"), spell(role))
        if marker != user_open and marker.strip() in text:
            return shared_start(marker, text[text.index(marker.strip()) :])
    return ""
