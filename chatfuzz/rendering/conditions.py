"""The conditions on which the wording at a seam may depend."""

from __future__ import annotations

from typing import cast

from chatfuzz.data.case import REASONING_FIELDS, Case, calls_of, text_of
from chatfuzz.data.fields import MESSAGE_KINDS
from chatfuzz.data.situations import INSTRUCTIONS, last_user, reasoning_place
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.seams import Fact


def context_of(located: Located, fact: Fact) -> dict[str, str]:
    """The conditions on which a template's wording may depend."""
    if "contexts" not in located.memo:
        located.memo["contexts"] = _contexts(located.case)
    request, messages = cast(tuple[dict[str, str], list[dict[str, str]]], located.memo["contexts"])
    context = dict(request)
    for side, item in (("before", fact.before), ("after", fact.after)):
        if item is None:
            continue
        if item.message >= 0:
            context.update((f"{side}_{key}", value) for key, value in messages[item.message].items())
        if item.kind not in MESSAGE_KINDS:
            context[f"{side}_number"] = _few(item.group)
    if fact.gap >= 0:
        anchors = located.anchors
        context["one_before"] = anchors[fact.gap - 2].kind if fact.gap >= 2 else "none"
        context["one_after"] = anchors[fact.gap + 1].kind if fact.gap + 1 < len(anchors) else "none"
        if fact.before and fact.after:
            step = fact.after.message - fact.before.message
            context["step"] = "back" if step < 0 else _few(step)
    return context


def _few(count: int) -> str:
    return str(count) if count < 3 else "many"


def _yes(condition: object) -> str:
    return "yes" if condition else "no"


def _contexts(case: Case) -> tuple[dict[str, str], list[dict[str, str]]]:
    messages = case.messages
    roles = [message["role"] for message in messages]
    opening = next((i for i, role in enumerate(roles) if role not in INSTRUCTIONS), len(roles))
    question = last_user(messages)
    thinking = next(iter(case.chat_template_kwargs.values()), None)
    request = {
        "mode": case.mode if case.continue_final_message in (True, False) else "reasoning_prefill",
        "tools": _yes(case.tools),
        "thinking": "unset" if thinking is None else "on" if thinking else "off",
        "first_message": roles[0] if text_of(messages[0]) else f"empty {roles[0]}",
        "last_message": roles[-1],
        "documents": _yes(case.documents),
        "any_calls": _yes("tool" in roles or any(map(calls_of, messages))),
        "any_reasoning": _yes(any(m.get(name) for m in messages for name in REASONING_FIELDS)),
        "tool_count": _few(len(case.tools or ())),
    }
    described = []
    called = 0
    for index, message in enumerate(messages):
        reasoning = next((message[name] for name in REASONING_FIELDS if name in message), None)
        described.append(
            {
                "is_last": _yes(index == len(roles) - 1),
                "turn": "earlier" if index < question else "last_user" if index == question else "current",
                "calls": _few(len(calls_of(message))),
                "text": _yes(text_of(message)),
                "reasoning": "none" if reasoning is None else "yes" if reasoning else "empty",
                "follows": roles[index - 1] if index else "nothing",
                "precedes": roles[index + 1] if index + 1 < len(roles) else "nothing",
                "is_opening": _yes(index == opening),
                "place": reasoning_place(messages, index) if roles[index] == "assistant" else "none",
                "earlier_calls": _yes(called),
            }
        )
        called += len(calls_of(message))
    return request, described
