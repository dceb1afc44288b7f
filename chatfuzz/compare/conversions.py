"""The rewritings of a request that an adapter may declare.

Servers differ in the details, so a conversion is a list of steps and each step has a few forms.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

from chatfuzz.compare import texts
from chatfuzz.data.case import (
    REASONING_FIELDS,
    Case,
    Json,
    Message,
    arguments_of,
    calls_of,
    function_of,
    reasoning_field_of,
    text_of,
)
from chatfuzz.data.fields import with_arguments, with_function, without
from chatfuzz.data.serving import Conversion
from chatfuzz.data.shapes import SHAPES

Rewrite = Callable[[Case], Case]
Step = list[Rewrite]


def each_message(change: Callable[..., Message], *arguments: Any) -> Rewrite:
    return lambda case: case.replace(messages=[change(message, *arguments) for message in case.messages])


def each_call(change: Callable[..., Json], *arguments: Any) -> Rewrite:
    return each_message(
        lambda m: m | {"tool_calls": [change(call, *arguments) for call in calls_of(m)]} if calls_of(m) else m
    )


def each_tool(change: Callable[..., Json], *arguments: Any) -> Rewrite:
    return lambda case: case.replace(tools=case.tools and [change(tool, *arguments) for tool in case.tools])


def sorted_keys(value: Json) -> Json:
    return json.loads(json.dumps(value, sort_keys=True))


def _ordered(entry: Json, order: str) -> Json:
    """A tool or a call, and its function, with the named keys first."""
    entry = {key: entry[key] for key in order.split() if key in entry} | entry
    return entry | {"function": _ordered(entry["function"], order)} if "function" in entry else entry


def _in_function(tool: Json, change: Callable[[Json], Json]) -> Json:
    return with_function(tool, change(function_of(tool)))


def _filled(tool: Json, description: Json, parameters: Json) -> Json:
    if function_of(tool).keys() >= {"description", "parameters"}:
        return tool
    defaults = {"name": None, "description": description, "parameters": parameters}
    return _in_function(tool, lambda function: defaults | function)


def _texts(message: Message) -> list[str] | None:
    """The text of each part, if the content is a list of nothing else."""
    content = message.get("content")
    if isinstance(content, list) and all(part.get("type", "text") == "text" for part in content):
        return [part.get("text") or "" for part in content]
    return None


def _joined(message: Message, separator: str, keep_empty: bool) -> Message:
    texts = _texts(message)
    if texts is None:
        return message
    return message | {"content": separator.join(text for text in texts if text or keep_empty)}


def _as_parts(message: Message, keep: Iterable[str]) -> Message:
    if not isinstance(message.get("content"), str) or message["role"] in keep:
        return message
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def _no_text(message: Message, nothing: Json) -> Message:
    return message | {"content": nothing} if message.get("content") is None else message


def _reasoning_in(message: Message, *names: str) -> Message:
    field = reasoning_field_of(message)
    return without(message, *REASONING_FIELDS) | dict.fromkeys(names, message[field]) if field else message


def _no_empty_reasoning(message: Message) -> Message:
    return without(message, *(name for name in REASONING_FIELDS if not message.get(name)))


def _system_first(case: Case) -> Case:
    systems = [_joined(m, "\n", True) for m in case.messages if m["role"] == "system"]
    if not any(message["role"] == "system" for message in case.messages[1:]):
        return case
    merged = {"role": "system", "content": "\n\n".join(filter(None, map(text_of, systems)))}
    return case.replace(messages=[merged, *(m for m in case.messages if m["role"] != "system")])


def _merged(separator: str, case: Case) -> Case:
    messages: list[Message] = []
    for message in case.messages:
        pair = [*messages[-1:], message]
        plain = all(m.keys() == {"role", "content"} and isinstance(m["content"], str) for m in pair)
        if messages and plain and pair[0]["role"] == message["role"] != "tool":
            messages[-1] = message | {"content": separator.join(map(text_of, pair))}
        else:
            messages.append(message)
    return case.replace(messages=messages)


def _continued(case: Case, reasoning: bool) -> Case:
    last = case.messages[-1]
    if last["role"] != "assistant" or case.mode == "prefill":
        return case
    field = reasoning and not text_of(last) and reasoning_field_of(last)
    messages = [*case.messages[:-1], _no_text(last, "")]
    return case.replace(messages=messages, add_generation_prompt=False, continue_final_message=field or True)


# In the order in which they are applied.
STEPS: dict[Conversion, list[Step]] = {
    "empty_lists": [
        [lambda case: case.replace(tools=case.tools or None, documents=case.documents or None)],
        [each_message(lambda m: m if calls_of(m) else without(m, "tool_calls"))],
    ],
    "tool_defaults": [
        [each_tool(_filled, None, None), each_tool(_filled, "", {})],
        [each_tool(_in_function, lambda function: without(function, "strict"))],
    ],
    "tool_key_order": [
        [each_tool(_ordered, "type function name description parameters"), each_tool(sorted_keys)],
        [
            each_call(_ordered, "id type function name arguments"),
            each_call(_ordered, "id function type arguments name"),
            each_call(_ordered, "type function id name arguments"),
        ],
    ],
    "parse_arguments": [[each_call(lambda call: with_arguments(call, arguments_of(call)))]],
    "reasoning_field": [
        [each_message(_reasoning_in, "reasoning_content"), each_message(_reasoning_in, *REASONING_FIELDS)],
        [each_message(_no_empty_reasoning)],
    ],
    "null_content": [[each_message(_no_text, ""), each_message(_no_text, [])]],
    "join_parts": [
        [each_message(_joined, gap, keep) for gap in ("\n", "\n\n", " ") for keep in (True, False)]
    ],
    "concatenate_parts": [[each_message(_joined, "", True)]],
    "developer_as_system": [
        [each_message(lambda m: m | {"role": "system"} if m["role"] == "developer" else m)]
    ],
    "system_first": [[_system_first]],
    "merge_consecutive": [[partial(_merged, "\n\n"), partial(_merged, "\n")]],
    "text_as_parts": [[each_message(_as_parts, ("tool",)), each_message(_as_parts, ())]],
    "final_assistant_prefill": [[partial(_continued, reasoning=False), partial(_continued, reasoning=True)]],
}


def steps_of(names: Collection[str]) -> list[Step]:
    return [step for name, steps in STEPS.items() if name in names for step in steps]


OF_SHAPES = frozenset(name for shape in SHAPES.values() for name in shape.conversions)
"""What any adapter may do with a request that the template cannot take as it came."""


Choice = tuple[Rewrite | None, ...]
"""For each step of some conversions, the form in which it is made, if at all."""


def converted(case: Case, choice: Choice) -> Case:
    for rewrite in filter(None, choice):
        case = rewrite(case)
    return case


def nearest(case: Case, steps: list[Step], view: Callable[[Case], str | None], actual: str) -> Choice:
    """The conversions that bring the reference's prompt closest to `actual`, improved one step at a time."""
    target = texts.words(actual)
    distances: dict[str, float] = {}

    def apart(candidate: Choice) -> float:
        other = converted(case, candidate)
        if other.key not in distances:
            text = view(other)
            distances[other.key] = (
                float("inf") if text is None else text != actual and texts.distance(texts.words(text), target)
            )
        return distances[other.key]

    def improved(choice: Choice) -> Choice:
        start = None
        while apart(choice) and choice != start:
            start = choice
            for index, step in enumerate(steps):
                forms = (choice[index], None, *step) if apart(choice) else (choice[index],)
                choice = min(((*choice[:index], form, *choice[index + 1 :]) for form in forms), key=apart)
        return choice

    best = improved((None,) * len(steps)) if steps else ()
    # Some steps only help together, such as renaming a role and then moving it.
    return min(best, improved(tuple(step[0] for step in steps)), key=apart) if steps and apart(best) else best
