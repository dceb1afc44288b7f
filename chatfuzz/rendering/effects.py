"""What a rare request, such as one with a switch or a nested schema, changes in a plain one's prompt."""

from __future__ import annotations

from chatfuzz.data import build
from chatfuzz.data.case import Case, calls_of
from chatfuzz.data.fields import MESSAGE_KINDS, rewrite
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.seams import MESSAGE_KEYS, RESULT_KEYS, is_regular
from chatfuzz.rendering.twin import mark


def effect_of(rendering: Rendering) -> str:
    """The part of a case's prompt that differs from the prompt of its plain counterpart."""
    located = rendering.subject.locate(rendering.twin)
    if isinstance(located, Failure):
        return f"(no prompt: {located.kind})"
    special = located.outline
    try:
        plain = plain_counterpart(rendering).located.outline
    except NotApplicable:
        return special
    head = shared_length(special, plain)
    tail = shared_length(special[head:][::-1], plain[head:][::-1])
    # A little of the shared text on each side shows where the change is, also when it is a removal.
    return special[max(0, head - 12) : len(special) - max(0, tail - 12)]


def lost_fields(rendering: Rendering) -> list[str]:
    """The kind of each field that the prompt should show, and does not."""
    located = rendering.subject.locate(rendering.twin)
    shown = {} if isinstance(located, Failure) else located.shown
    fields = enumerate(rendering.twin.fields)
    return [
        field.kind for n, field in fields if n not in shown and field.kind not in ("reasoning", "call_id")
    ]


def _without_switches(case: Case) -> Case:
    return rewrite(
        case, lambda field: "x" if field.kind in MESSAGE_KINDS and field.text.strip() else field.text
    )


def plain_counterpart(rendering: Rendering) -> Rendering:
    """The same history with plain text, tools and calls; for an irregular one, a single question."""
    case = rendering.case
    messages = []
    regular = rendering.refusal is None and is_regular(mark(_without_switches(case), rendering.contract).case)
    if not regular:
        case = case.replace(messages=[build.message("user", "x")]).in_mode("answer")
    for message in case.messages:
        keys = RESULT_KEYS if message["role"] == "tool" else MESSAGE_KEYS
        plain = {key: value for key, value in message.items() if key in keys}
        if message.get("content") or not calls_of(message):
            plain["content"] = "x"
        if calls := calls_of(message):
            plain["tool_calls"] = [build.call("f", {"k": "v"}, call.get("id") or "i") for call in calls]
        messages.append(plain)
    switch = rendering.contract.reasoning.switch
    plainer = case.replace(
        messages=messages,
        tools=case.tools and [build.plain_tool() for _ in case.tools],
        chat_template_kwargs={
            k: v for k, v in case.chat_template_kwargs.items() if k == switch and v in (True, False)
        },
    )
    return rendering.variant(plainer).canonical
