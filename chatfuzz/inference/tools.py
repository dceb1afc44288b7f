"""Whether a template has tools, and how it writes schemas, calls and results."""

from __future__ import annotations

import re
from itertools import product

from chatfuzz.contracts.schema import Turn
from chatfuzz.data import build
from chatfuzz.data.case import function_of
from chatfuzz.inference.atoms import atoms, is_pair, markers, shared_start
from chatfuzz.inference.prober import Prober, before, find
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.arguments import read_call
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.schemas import read_schema
from chatfuzz.rendering.turns import closers_of

_ROUND = "tools user call result"


def infer_tools(prober: Prober) -> None:
    """Tools are unsupported only where schemas and calls are both ignored, or both refused."""
    listed = prober.locate(prober.write("tools user"))
    crashes = isinstance(listed, Failure) and listed.kind == "crashed" and prober.see("user") is not None
    prober.schemas_crash = crashes
    source = "".join(prober.subject.bundle.templates.values())
    calls = "tool_calls" in source and _find_call_shape(prober)
    schemas = find(listed, "tool_name") or find(prober.see("tools system user"), "tool_name")
    if not (calls or schemas or crashes):
        return
    prober.learn("tools", supported=True)
    if isinstance(listed, Located) and listed.case.tools:
        given = function_of(listed.case.tools[0])["parameters"]
        if (read_schema(listed, 0) or {}).get("parameters") == given:
            prober.learn("tools", schemas="json")
    if prober.refuses(prober.write("tools user call+call")) and prober.see("tools user call"):
        prober.learn("tools", parallel=False)
    _infer_ids(prober)


def _find_call_shape(prober: Prober) -> bool:
    """Choose the wire shapes with which a call is shown. Needing nulls kept still counts as support."""
    original = prober.contract
    for keep_nulls, no_text, arguments in product(
        (False, True), ("empty", "absent", "null"), ("object", "string")
    ):
        if keep_nulls and no_text != "null":
            continue
        prober.contract = original
        prober.learn("tools", no_text=no_text, arguments=arguments)
        for outline in ("tools user call", _ROUND):
            located = prober.locate(prober.write(outline), keep_nulls=keep_nulls)
            if isinstance(located, Located) and find(located, "argument"):
                found = read_call(located, 1, 0)
                prober.learn("tools", syntax=found[0].syntax if found else "unknown")
                if keep_nulls:
                    prober.learn("tools", no_text="empty")
                return True
    prober.contract = original
    outcome = prober.locate(prober.write("tools user call"))
    crashed = isinstance(outcome, Failure) and outcome.kind == "crashed" and prober.see("user assistant")
    return bool(
        crashed or find(outcome, "call_name") or find(prober.see("tools user assistant+call"), "call_name")
    )


def _infer_ids(prober: Prober) -> None:
    located = prober.see("tools user call")
    if find(located, "call_id") and find(located, "argument") and not find(located, "call_name"):
        prober.learn(
            "tools", call_id="name_and_index"
        )  # Only the id can tell the model which tool it called.
        return
    case = prober.write(_ROUND)
    call = build.call("f1", {"k1": "V1"}, "call_0123456789abcdef")
    messages = [case.messages[0], {**case.messages[1], "tool_calls": [call]}, build.result(call, "R1")]
    outcome = prober.prompt(case.replace(messages=messages))
    if isinstance(outcome, Failure) and outcome.kind == "refused" and prober.see(_ROUND):
        prober.learn("tools", call_id="nine_alphanumeric")


def infer_tool_turn(prober: Prober) -> None:
    turns = prober.contract.turns
    if not prober.contract.tools.supported or turns.user is None or turns.assistant is None:
        return
    assistant = _with_call_markers(prober, turns.user, turns.assistant)
    prober.learn("turns", assistant=assistant)
    located = prober.see(f"{_ROUND} assistant")
    lead, trail = _around_result(located)
    if lead is None or trail is None:
        return
    header, closers = assistant.open.strip(), closers_of(assistant)
    asking = _around_result(prober.see(_ROUND))[1] or ""
    headed = bool(header) and (header in trail or header in asking)
    prober.learn("generation", starts_after_result=int(headed))
    ended = [lead.rindex(closer) + len(closer) for closer in closers if closer in lead]
    if ended:
        opener = lead[max(ended) :]
    else:
        call_end = prober.see("tools user call")
        opener = lead[len(shared_start(call_end.glue[-1], lead)) :] if call_end else lead
        opener = opener if markers(opener) else "".join(markers(lead)[-1:])
        opener = opener[opener.index(markers(opener)[0]) :] if markers(opener) else ""
    opener = re.split(r"""[{("']|\[[{\s]|\[$|\b\d""", opener.lstrip())[0]
    if header and header in opener:
        opener = opener.partition(header)[0]
    like_user = bool(opener.strip()) and atoms(opener)[:1] == atoms(turns.user.open)[:1]
    if closers and not ended and not headed and not like_user:
        parallel = _around_result(prober.see("tools user call+call result result"))[0] or ""
        prober.learn("tools", results_inside_answer=not any(closer in parallel for closer in closers))
    closing = trail.partition(header)[0] if header else trail
    universal = like_user and turns.user.close.strip() == assistant.close.strip()
    paired = [
        close for close in markers(closing) if any(is_pair(other, close) for other in markers(opener)[:1])
    ]
    close = turns.user.close if universal else "".join(paired[:1])
    if re.search(r"\w", opener):
        prober.learn("turns", tool=Turn(open=opener, close=close))


def _around_result(located: Located | None) -> tuple[str | None, str | None]:
    """The template's text from the call to the result's first label, and from its last label onwards."""
    result = find(located, "result")
    if located is None or result is None:
        return None, None
    anchors = located.anchors
    place = anchors.index(result)
    spoken = max((n for n in range(place) if anchors[n].kind in ("argument", "user")), default=-1)
    following = next(
        (
            n
            for n in range(place + 1, len(anchors))
            if anchors[n].kind != "call_id" and anchors[n].kind != "call_name"
        ),
        len(anchors),
    )
    gaps = located.glue[spoken + 1 : place + 1]
    return max(gaps, key=lambda gap: len(markers(gap))), "".join(located.glue[place + 1 : following + 1])


def _with_call_markers(prober: Prober, user: Turn, assistant: Turn) -> Turn:
    """A call's turn may have a shorter header than an answer's, and a terminator of its own."""
    located = prober.see("tools user call")
    first = next((a for a in located.anchors if a.message == 1), None) if located else None
    if located is None or first is None:
        return assistant
    opener, others = assistant.open, list(assistant.other_closes)
    lead = before(located, first.kind, 1) or ""
    if opener.strip() and opener.strip() not in lead and atoms(opener)[0] in lead:
        shared = shared_start(opener, lead[lead.rindex(atoms(opener)[0]) :])
        if len(atoms(shared.strip())) > 1 and not user.open.startswith(shared.strip()):
            opener = shared
    elif opener.strip() in lead and opener not in lead:
        opener = opener.rstrip()
    last = "".join(markers(located.glue[-1])[-1:])
    if last and assistant.close.strip() not in located.glue[-1] and (answered := prober.see(_ROUND)):
        # The second of a pair ends the call, not the turn.
        paired = any(is_pair(last, other) for other in markers(answered.text))
        if last in (_around_result(answered)[0] or "") and not paired:
            others.append(last)
    return Turn(open=opener, close=assistant.close, other_closes=others)
