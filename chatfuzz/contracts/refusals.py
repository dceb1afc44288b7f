"""Which requests a contract accepts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chatfuzz.data.case import REASONING_FIELDS, Case, Message, calls_of, function_of, text_of
from chatfuzz.data.errors import Refusal
from chatfuzz.data.features import features_of
from chatfuzz.data.situations import ROLES, answered_calls, situations

if TYPE_CHECKING:
    from chatfuzz.contracts.contract import Contract

CALL_IDS = {
    "nine_alphanumeric": (re.compile(r"[A-Za-z0-9]{9}"), "nine letters or digits"),
    "name_and_index": (re.compile(r"functions\.[^:]+:\d+"), "of the form functions.NAME:INDEX"),
}

_SITUATIONS = {
    "system": "a system message",
    "second_system": "a second system message",
    "late_system": "a system message after the conversation has begun",
    "system_only": "a conversation of system messages alone",
    "developer": "the developer role",
    "consecutive_user": "two user turns in a row",
    "consecutive_assistant": "two assistant turns in a row",
    "assistant_first": "an assistant turn before the first user turn",
    "user_after_result": "a user turn straight after a tool result",
    "unanswered_call": "going on while a tool call has no result",
}


def first_refusal(contract: Contract, case: Case) -> Refusal | None:
    """The fault of the request as a whole, or else that of its earliest message."""
    if refusal := next(_malformed(case), None):
        return refusal
    refusals = [*_modes(contract, case), *_roles(contract, case), *_tools(contract, case)]
    if refusals:
        return min(refusals, key=lambda refusal: -1 if refusal.index is None else refusal.index)
    if contract.refusals.features:
        present = features_of(case, contract.signs)
        for features in contract.refusals.features:
            if present.issuperset(features):
                return Refusal(None, "features", f"the template refuses {' with '.join(features)}")
    return None


def _malformed(case: Case) -> Iterator[Refusal]:
    if not isinstance(case.messages, list) or not case.messages:
        yield Refusal(None, "malformed", "messages must be a list with at least one message")
    for index, message in enumerate(case.messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            yield Refusal(index, "malformed", "a message must be an object with a role")
        if message["role"] not in ROLES:
            yield Refusal(index, "unknown_role", f"unknown role {message['role']!r}")
        content = message.get("content")
        if not (content is None or isinstance(content, str) or _objects(content)):
            yield Refusal(index, "malformed", "content must be a string or a list of parts")
        if isinstance(content, list) and not all(isinstance(p.get("text", ""), str) for p in content):
            yield Refusal(index, "malformed", "the text of a part must be a string")
        calls = calls_of(message)
        if calls and not (_objects(calls) and all(_named(function_of(call)) for call in calls)):
            yield Refusal(index, "malformed", "tool_calls must be a list of calls, each with a name")
        if calls and message["role"] != "assistant":
            yield Refusal(index, "malformed", "only the assistant makes tool calls")


def _objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _named(function: object) -> bool:
    return isinstance(function, dict) and isinstance(function.get("name"), str)


def _modes(contract: Contract, case: Case) -> Iterator[Refusal]:
    if not case.continue_final_message:
        return
    last, message = len(case.messages) - 1, case.messages[-1]
    if case.add_generation_prompt:
        reason = "conflicting modes: add_generation_prompt and continue_final_message are both set"
        yield Refusal(last, "conflicting_modes", reason)
    elif message["role"] != "assistant" or calls_of(message):
        yield Refusal(last, "prefill", "only an assistant message without tool calls can be continued")
    elif case.continue_final_message in (True, "content"):
        if message.get("content") is None:
            yield Refusal(last, "prefill", "the message has no content to continue")
    elif case.continue_final_message not in REASONING_FIELDS or "final" not in contract.reasoning.keep:
        yield Refusal(last, "prefill", f"the field {case.continue_final_message!r} cannot be continued")
    elif not contract.reasoning.field or message.get(str(case.continue_final_message)) is None:
        yield Refusal(last, "prefill", "the message has no reasoning to continue")
    elif text_of(message):
        yield Refusal(last, "prefill", "reasoning cannot be continued once the answer has begun")


def _roles(contract: Contract, case: Case) -> Iterator[Refusal]:
    for index, situation in situations(case.messages):
        if contract.roles.rule(situation).policy == "refuse":
            yield Refusal(index, situation, f"the family does not accept {_SITUATIONS[situation]}")
        elif situation == "assistant_first" and all(m["role"] != "user" for m in case.messages):
            yield Refusal(index, "no_user", "the assistant speaks, but no user does")
    for index, message in enumerate(case.messages):
        if isinstance(message.get("content"), list):
            yield from _media(contract, index, message)


def _media(contract: Contract, index: int, message: Message) -> Iterator[Refusal]:
    for part in message["content"]:
        kind = media_kind(part)
        if kind != "text" and (kind not in contract.content.media or message["role"] != "user"):
            yield Refusal(index, "media", f"the family takes no {kind!r} part in a {message['role']} message")


def media_kind(part: Message) -> str:
    """`image` for `image`, `image_url` and `input_image` parts, and so on."""
    return str(part.get("type", "text")).removesuffix("_url").removeprefix("input_")


def _tools(contract: Contract, case: Case) -> Iterator[Refusal]:
    tools = contract.tools
    if case.tools and not tools.supported:
        yield Refusal(None, "tools", "the family has no tool support")
    if case.documents and not contract.content.documents:
        yield Refusal(None, "documents", "the family shows no documents")
    pairs = answered_calls(case.messages)
    for index, message in enumerate(case.messages):
        calls = calls_of(message)
        if message["role"] == "tool":
            if index not in pairs:
                yield Refusal(index, "orphan_result", "a tool result comes with no call before it")
            elif not tools.empty_results and not text_of(message).strip():
                yield Refusal(index, "empty_result", "a tool result is empty")
            ids = [message.get("tool_call_id")]
        elif calls:
            if not tools.supported:
                yield Refusal(index, "tools", "the family has no tool support")
            elif len(calls) > 1 and not tools.parallel:
                yield Refusal(index, "parallel", "a second call in one message: no parallel calls")
            ids = [call.get("id") for call in calls]
        else:
            continue
        if tools.call_id != "any":
            pattern, form = CALL_IDS[tools.call_id]
            if not all(isinstance(one, str) and pattern.fullmatch(one) for one in ids):
                yield Refusal(index, "call_id", f"a call id must be {form}")
