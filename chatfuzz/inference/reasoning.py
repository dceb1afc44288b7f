"""Reasoning: its field, its markers, where it is kept, and its switch."""

from __future__ import annotations

from itertools import permutations

from chatfuzz.data.case import REASONING_FIELDS
from chatfuzz.data.features import is_thinking_switch
from chatfuzz.data.situations import Place
from chatfuzz.inference.atoms import is_pair, markers, shared_start
from chatfuzz.inference.prober import Prober, after, before, find

PLACES: dict[Place, tuple[str, int]] = {
    "final": ("user think+assistant", 1),
    "earlier_answer": ("user think+assistant user", 1),
    "open_loop": ("tools user think+call result", 1),
    "finished_loop": ("tools user think+call result think+assistant", 1),
    "earlier_call": ("tools user think+call result think+assistant user", 1),
}


def infer_reasoning(prober: Prober) -> None:
    _infer_switch(prober)
    analysis = prober.subject.analysis
    # transformers 5 copies reasoning under several names, so only a name that the source reads counts.
    for field in (name for name in REASONING_FIELDS if name in analysis.keys):
        prober.learn("reasoning", field=field)
        kept = {place: _is_kept(prober, *probe) for place, probe in _probes(prober).items()}
        if any(kept.values()):
            keep = [place for place, shown in kept.items() if shown]
            prober.learn(
                "reasoning", keep=keep, drop=[place for place, shown in kept.items() if shown is False]
            )
            break
        switch = prober.contract.reasoning.switch
        if switch and find(
            prober.see("user think+assistant", chat_template_kwargs={switch: True}), "reasoning"
        ):
            break  # It is shown only with thinking on, which is not the default.
        prober.learn("reasoning", field=None)
    opener, closer = _field_markers(prober) or _paired_markers(prober)
    inline = bool(opener) and any(closer in searched for searched in analysis.searched)
    prober.learn("reasoning", open=opener, close=closer, inline=inline)
    if opener and prober.contract.tools.supported:
        located = prober.see("tools user assistant+call result")
        lead, trail = before(located, "assistant") or "", after(located, "assistant") or ""
        if opener in lead and closer not in lead.rpartition(opener)[2] and trail.lstrip().startswith(closer):
            prober.learn("tools", text_beside_call="reasoning")


def _probes(prober: Prober) -> dict[Place, tuple[str, int]]:
    return {
        p: probe for p, probe in PLACES.items() if prober.contract.tools.supported or "call" not in probe[0]
    }


def _is_kept(prober: Prober, outline: str, index: int) -> bool | None:
    located = prober.see(outline)
    return None if located is None else find(located, "reasoning", index) is not None


def _infer_switch(prober: Prober) -> None:
    def works(name: str) -> bool:
        seen = [prober.see("user", chat_template_kwargs=given) for given in ({name: True}, {name: False}, {})]
        # An argument that takes words is a switch only if true and false differ too.
        worded = any(isinstance(value, str) for value in prober.subject.analysis.variables[name])
        return None not in seen and len({located.text for located in seen[: 3 - worded] if located}) > 1

    names = [name for name in prober.subject.analysis.variables if is_thinking_switch(name) and works(name)]
    if names:
        prober.learn("reasoning", switch=names[0])
    if len(names) > 1:
        prober.notes.append(f"Several arguments switch thinking ({', '.join(names)}); the first was taken.")


def _field_markers(prober: Prober) -> tuple[str, str] | None:
    reasoning = prober.contract.reasoning
    if not reasoning.keep:
        return None
    outline = PLACES[reasoning.keep[0]][0]
    located = prober.see(outline)
    lead, trail = before(located, "reasoning", 1) or "", after(located, "reasoning", 1) or ""
    closer = (
        "".join(markers(trail)[:1]) if markers(trail) and trail.lstrip().startswith(markers(trail)[0]) else ""
    )
    opener = next((marker for marker in reversed(markers(lead)) if is_pair(marker, closer)), None)
    if opener:
        return lead[lead.rindex(opener) :].strip(), closer
    if not closer:
        return None
    # A channel: what tells the reasoning's header from the answer's, from the last marker that both share.
    plain = before(prober.see("user assistant user"), "assistant") or ""
    shared = shared_start(lead, plain)
    start = (
        shared.rindex(markers(shared)[-1]) if shared.endswith(tuple(markers(shared)[-1:])) else len(shared)
    )
    own = lead[start:].strip()
    if markers(own) and own not in plain:
        return own, closer
    return None


def _paired_markers(prober: Prober) -> tuple[str, str]:
    """With no field: a pair of markers that the prompt ends in, or whose second ends a dropped passage."""
    subject = prober.subject
    switch = prober.contract.reasoning.switch
    options = [{}, *([{switch: True}, {switch: False}] if switch else [])]
    tails = [after(prober.see("user", chat_template_kwargs=option), "user") or "" for option in options]
    written = list(dict.fromkeys(markers("".join(subject.bundle.templates.values()))))
    closers = [
        marker for marker in written if marker in subject.analysis.searched and _ends_dropped(prober, marker)
    ]
    # What also heads a user's turn is no reasoning marker.
    heading = markers(before(prober.see("user assistant user"), "user", 2) or "")
    for tail in tails:
        last = "".join(marker for marker in markers(tail)[-1:] if marker not in heading)
        if last and tail.rstrip().endswith(last) and last.startswith("</"):
            closers.append(last)
        elif (
            last and tail.rstrip().endswith(last) and last[:1] == "<" and "|" not in last and "｜" not in last
        ):
            history = before(prober.see("user assistant user"), "assistant") or ""
            if last not in history or f"</{last[1:]}" in history:
                closers.append(f"</{last[1:]}")
    for opener, closer in permutations(dict.fromkeys([*written, *closers]), 2):
        if closer in closers and is_pair(opener, closer):
            return opener, closer
    return (closers[0].replace("/", "", 1), closers[0]) if closers and "/" in closers[0] else ("", "")


def _ends_dropped(prober: Prober, marker: str) -> bool:
    case = prober.write("user assistant user")
    case.messages[1]["content"] = f"zqthought{marker}zqanswer"
    text = prober.prompt(case)
    return isinstance(text, str) and "zqanswer" in text and "zqthought" not in text
