"""Mistakes that an adapter may make with a request. One is to blame if the reference, making it, agrees."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from itertools import product

from chatfuzz.data.case import REASONING_FIELDS, Case, Json, Message, arguments_of, calls_of, text_of
from chatfuzz.data.fields import with_arguments, without
from chatfuzz.data.serving import Conversion, Fault
from chatfuzz.data.situations import INSTRUCTIONS
from chatfuzz.serving.conversions import STEPS, each_call, each_message, sorted_keys

HISTORY_CUT = "history cut"
OPTIONS = "template arguments changed"
START_MISSING, START_ADDED, PREFILL_CLOSED = (
    "assistant start missing",
    "assistant start added",
    "prefill closed",
)
TOOLS_LOST, WRONG_ROLE = "tools lost", "wrong role prefix"
SETTINGS = (OPTIONS, START_MISSING, START_ADDED, PREFILL_CLOSED, TOOLS_LOST)

Suspect = tuple[Fault, Case]


def suspects(
    case: Case, declared: Collection[Conversion], switch: str | None, *, turns: bool
) -> Iterator[Suspect]:
    """The likeliest first, since on a small case several may give the same prompt.

    Those that rename or drop whole turns are many, and are left out unless `turns` is set.
    """
    seen = {case.key}
    groups = (_modes(case), _undeclared(case, declared), _request(case, switch), _fields(case))
    for group in (*groups, _roles(case), _history(case)) if turns else groups:
        for fault, changed in group:
            if changed.messages and changed.key not in seen:
                seen.add(changed.key)
                yield fault, changed


def _modes(case: Case) -> Iterator[Suspect]:
    if case.mode == "prefill":
        fault = Fault(PREFILL_CLOSED, "the message to be continued is ended, so the model starts afresh")
        yield from ((fault, case.in_mode("closed")), (fault, case.in_mode("answer")))
    elif case.mode == "answer":
        yield Fault(START_MISSING, "no answer is asked for"), case.in_mode("closed")
    else:
        yield Fault(START_ADDED, "an answer is asked for although the flag is off"), case.in_mode("answer")


def _undeclared(case: Case, declared: Collection[Conversion]) -> Iterator[Suspect]:
    for name in (name for name in STEPS if name not in declared):
        hint = f'if that is intended, declare conversions = ["{name}"] under [adapter]'
        fault = Fault(f"undeclared conversion {name}", hint)
        if name == "developer_as_system":
            fault = Fault(WRONG_ROLE, f"developer is written as system; {hint}")
        for rewrites in product(*STEPS[name]):
            changed = case
            for rewrite in rewrites:
                changed = rewrite(changed)
            yield fault, changed


def _request(case: Case, switch: str | None) -> Iterator[Suspect]:
    options = case.chat_template_kwargs
    ignored = Fault(OPTIONS, "chat_template_kwargs do not reach the template")
    for kept in ({}, *(without(options, name) for name in options)):
        yield ignored, case.replace(chat_template_kwargs=kept)
    for value in (True, False) if switch else ():
        forced = Fault(OPTIONS, f"{switch} is set to {value}")
        yield forced, case.replace(chat_template_kwargs=options | {str(switch): value})
    yield Fault("documents lost", "the documents do not reach the template"), case.replace(documents=None)
    for count in range(len(case.tools or ())):
        fault = Fault(TOOLS_LOST, f"only {count} of the tools reach the template")
        yield fault, case.replace(tools=(case.tools or [])[:count] or None)


def _fields(case: Case) -> Iterator[Suspect]:
    rewrites = [
        ("reasoning lost", "reasoning does not reach the template", each_message(without, *REASONING_FIELDS)),
        ("calls lost", "calls do not reach the template", each_message(without, "tool_calls")),
        ("calls reordered", "calls are reversed", each_message(_sliced_calls, slice(None, None, -1))),
        ("text lost", "text beside a call is dropped", each_message(_without_text_beside_calls)),
        ("arguments reordered", "their keys are sorted", each_call(_sorted_arguments, True)),
        ("arguments reordered", "their keys are sorted", each_call(_sorted_arguments, False)),
        *(
            ("arguments encoded again", "they reach the template as text", each_call(_encoded, only_ascii))
            for only_ascii in (True, False)
        ),
        *(
            ("calls lost", f"only {count} of a turn's are kept", each_message(_sliced_calls, slice(count)))
            for count in range(1, max(len(calls_of(message)) for message in case.messages))
        ),
    ]
    for damage, detail, rewrite in rewrites:
        yield Fault(damage, detail), rewrite(case)


def _sliced_calls(message: Message, part: slice) -> Message:
    return message | {"tool_calls": calls_of(message)[part]} if calls_of(message) else message


def _without_text_beside_calls(message: Message) -> Message:
    return message | {"content": ""} if calls_of(message) else message


def _sorted_arguments(call: Json, deep: bool) -> Json:
    arguments = arguments_of(call)
    if deep or not isinstance(arguments, dict):
        return with_arguments(call, sorted_keys(arguments))
    return with_arguments(call, dict(sorted(arguments.items())))


def _encoded(call: Json, only_ascii: bool) -> Json:
    return with_arguments(call, json.dumps(arguments_of(call), ensure_ascii=only_ascii))


def _roles(case: Case) -> Iterator[Suspect]:
    messages = case.messages
    for role in dict.fromkeys(message["role"] for message in messages):
        for other, start in product(("user", "system", "assistant"), (0, 1)):
            renamed = [m | {"role": other} if m["role"] == role else m for m in messages[start:]]
            fault = Fault(WRONG_ROLE, f"{role} is written as {other}")
            yield fault, case.replace(messages=messages[:start] + renamed)


def _history(case: Case) -> Iterator[Suspect]:
    messages = case.messages

    def keeping(kept: list[Message], detail: str) -> Suspect:
        return Fault(HISTORY_CUT, detail), case.replace(messages=kept)

    for role in dict.fromkeys(message["role"] for message in messages):
        yield keeping([m for m in messages if m["role"] != role], f"{role} messages are dropped")
    yield keeping([m for m in messages if text_of(m).strip() or calls_of(m)], "empty messages are dropped")
    yield keeping(
        [m for n, m in enumerate(messages) if m not in messages[:n]], "repeated messages are dropped"
    )
    for count in range(1, len(messages)):
        instructions = [m for m in messages[:count] if m["role"] in INSTRUCTIONS]
        for start in ([], instructions[:1], instructions):
            yield keeping(start + messages[count:], f"{count - len(start)} early messages are dropped")
        yield keeping(messages[:count] + messages[count + 1 :], f"message {count} is dropped")
        yield keeping(messages[:-count], f"the last {count} messages are dropped")
