"""The places in a history for which a family has a policy."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from chatfuzz.data.case import Message, calls_of

Situation = Literal[
    "system",
    "second_system",
    "late_system",
    "system_only",
    "developer",
    "consecutive_user",
    "consecutive_assistant",
    "assistant_first",
    "user_after_result",
    "unanswered_call",
]

INSTRUCTIONS = ("system", "developer")
ROLES = (*INSTRUCTIONS, "user", "assistant", "tool")


def situations(messages: list[Message]) -> Iterator[tuple[int, Situation]]:
    """Each situation that is not a plain alternation of turns, with the index of its message."""
    started = False
    previous = None
    waiting = 0
    for index, message in enumerate(messages):
        role = message["role"]
        if waiting and role != "tool":
            yield index, "unanswered_call"
            waiting = 0
        if role in INSTRUCTIONS:
            if role == "developer":
                yield index, "developer"
            if started:
                yield index, "late_system"
            elif index:
                yield index, "second_system"
            elif role == "system":
                yield index, "system"
            continue
        if role == "user":
            if previous == "user":
                yield index, "consecutive_user"
            elif previous == "tool":
                yield index, "user_after_result"
        elif role == "assistant":
            if previous is None:
                yield index, "assistant_first"
            elif previous == "assistant":
                yield index, "consecutive_assistant"
            waiting = len(calls_of(message))
        elif role == "tool":
            waiting = max(0, waiting - 1)
        started = True
        previous = role
    if not started:
        yield 0, "system_only"


def last_user(messages: list[Message]) -> int:
    """The index of the last user message, or -1."""
    return next((i for i in range(len(messages) - 1, -1, -1) if messages[i]["role"] == "user"), -1)


def leading_instructions(messages: list[Message]) -> list[Message]:
    """The system and developer messages before the conversation begins."""
    return list(takewhile(lambda message: message["role"] in INSTRUCTIONS, messages))


Place = Literal["final", "open_loop", "finished_loop", "current_answer", "earlier_call", "earlier_answer"]


def reasoning_place(messages: list[Message], index: int) -> Place:
    """Where an assistant message stands, in the terms by which templates keep or drop its reasoning."""
    calling = bool(calls_of(messages[index]))
    if index < last_user(messages):
        return "earlier_call" if calling else "earlier_answer"
    if index == len(messages) - 1:
        return "final"
    if not calling:
        return "current_answer"
    answered = any(m["role"] == "assistant" and not calls_of(m) for m in messages[index + 1 :])
    return "finished_loop" if answered else "open_loop"


def answered_calls(messages: list[Message]) -> dict[int, tuple[int, int]]:
    """For each tool result that has a call: the index of the call's message, and its place there.

    A result goes to the call with its id, or else to the first call that has no result yet.
    """
    pairs = {}
    caller = -1
    waiting: dict[int, object] = {}
    for index, message in enumerate(messages):
        if message["role"] != "tool":
            caller = index
            waiting = {n: call.get("id") for n, call in enumerate(calls_of(message))}
        elif waiting:
            wanted = message.get("tool_call_id")
            place = next((n for n, known in waiting.items() if known == wanted), next(iter(waiting)))
            del waiting[place]
            pairs[index] = (caller, place)
    return pairs
