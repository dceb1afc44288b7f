"""Mistakes that an adapter may make with a request. One is to blame if the reference, making it, agrees."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, pairwise, product

from chatfuzz.compare.conversions import STEPS, each_call, each_message, sorted_keys
from chatfuzz.compare.difference import Difference
from chatfuzz.compare.meant import Suspect, consequences, unmade
from chatfuzz.compare.texts import folded
from chatfuzz.data.case import REASONING_FIELDS, Case, Json, Message, arguments_of, calls_of, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import GROUPS, with_arguments, without
from chatfuzz.data.serving import Conversion
from chatfuzz.data.situations import INSTRUCTIONS

_SHORT = 12
"""Up to so many messages, every way to cut a history is tried."""


def suspects(
    case: Case,
    declared: Collection[Conversion],
    switch: str | None,
    *,
    actual: str | None,
    original: Case | None = None,
) -> Iterator[Suspect]:
    """The likeliest first, since on a small case several may give the same prompt.

    Those that rename or drop whole turns are many, and are left out unless the `actual` prompt is given.
    `original` is the request as it came, where `case` is what it is meant to become.
    """
    seen = {case.key}
    groups: list[Iterable[Suspect]] = [
        _modes(case),
        unmade(original, case) if original else (),
        _undeclared(case, declared, actual),
        _request(case, switch),
        _fields(case),
    ]
    if actual is not None:
        # Each suspect of a long history is costly to render, so the cut that the prompt points to goes first.
        window = _history(case, actual, _window(case.messages, actual)) if case.messages[_SHORT:] else ()
        groups = [window, *groups, _roles(case, actual), _history(case, actual)]
    for group in groups:
        for fault, changed in group:
            if changed.messages and changed.key not in seen:
                seen.add(changed.key)
                yield fault, changed


def _modes(case: Case) -> Iterator[Suspect]:
    if case.mode == "prefill":
        yield Difference(Damage.PREFILL_CLOSED), case.in_mode("closed")
        yield Difference(Damage.PREFILL_CLOSED), case.in_mode("answer")
    elif case.mode == "answer":
        yield Difference(Damage.ANSWER_UNASKED), case.in_mode("closed")
    else:
        yield Difference(Damage.ANSWER_ASKED), case.in_mode("answer")


def _undeclared(case: Case, declared: Collection[Conversion], actual: str | None) -> Iterator[Suspect]:
    for name in (name for name in STEPS if name not in declared):
        if name == "merge_consecutive" and actual and not _all_shown(case, actual):
            continue  # A turn's markers also go when its message is dropped.
        hint = f'if that is intended, declare conversions = ["{name}"] under [adapter]'
        fault = Difference(Damage.UNDECLARED_CONVERSION, hint, name)
        if name == "developer_as_system":
            fault = Difference(Damage.ROLE_PREFIX, f"developer is written as system; {hint}")
        for rewrites in product(*STEPS[name]):
            changed = case
            for rewrite in rewrites:
                changed = rewrite(changed)
            yield fault, changed


def _all_shown(case: Case, actual: str) -> bool:
    """The text of each message that has a neighbour of its own role."""
    pairs = (pair for pair in pairwise(case.messages) if pair[0]["role"] == pair[1]["role"] != "tool")
    shown = folded(actual)
    return all(folded(text_of(message)) in shown for pair in pairs for message in pair)


def _request(case: Case, switch: str | None) -> Iterator[Suspect]:
    options = case.chat_template_kwargs
    for names in (*([name] for name in options), list(options)):
        detail = f"chat_template_kwargs do not reach the template: {', '.join(names)}"
        extent = frozenset(names if len(names) == 1 else ())
        ignored = Difference(Damage.OPTIONS_CHANGED, detail, extent=extent)
        yield ignored, case.replace(chat_template_kwargs=without(options, *names))
    for value in (True, False) if switch else ():
        forced = Difference(Damage.OPTIONS_CHANGED, f"{switch} is set to {value}")
        yield forced, case.replace(chat_template_kwargs=options | {str(switch): value})
    yield _lost("documents", "the documents do not reach the template"), case.replace(documents=None)
    for count in range(len(case.tools or ())):
        fault = _lost("tools", f"only {count} of the tools reach the template")
        yield fault, case.replace(tools=(case.tools or [])[:count] or None)


def _lost(part: str, detail: str) -> Difference:
    return Difference(Damage.PART_LOST, detail, part)


def _fields(case: Case) -> Iterator[Suspect]:
    most_calls = max(len(calls_of(message)) for message in case.messages)
    rewrites = [
        (
            _lost("reasoning", "reasoning does not reach the template"),
            each_message(without, *REASONING_FIELDS),
        ),
        (_lost("calls", "calls do not reach the template"), each_message(without, "tool_calls")),
        (Difference(Damage.CALLS_REORDERED), each_message(_sliced_calls, slice(None, None, -1))),
        (
            Difference(Damage.TEXT_LOST, "text beside a call is dropped"),
            each_message(_without_text_beside_calls),
        ),
        *(
            (Difference(Damage.ARGUMENTS_REORDERED), each_call(_sorted_arguments, deep))
            for deep in (True, False)
        ),
        *((Difference(Damage.ARGUMENTS_AS_TEXT), each_call(_encoded, escaped)) for escaped in (True, False)),
        *(
            (_lost("calls", f"only {count} of a turn's are kept"), each_message(_sliced_calls, slice(count)))
            for count in range(1, most_calls)
        ),
    ]
    for difference, rewrite in rewrites:
        yield difference, rewrite(case)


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


def _roles(case: Case, actual: str) -> Iterator[Suspect]:
    messages, shown = case.messages, folded(actual)
    for role in dict.fromkeys(message["role"] for message in messages):
        if not any(folded(text_of(m)) in shown for m in messages if m["role"] == role):
            continue  # Another message may stand in the place of one that was dropped.
        for other, start in product(("user", "system", "assistant"), (0, 1)):
            renamed = [m | {"role": other} if m["role"] == role else m for m in messages[start:]]
            fault = Difference(
                Damage.ROLE_PREFIX,
                f"{role} is written as {other}",
                extent=frozenset({GROUPS.get(role, role)}),
            )
            yield fault, case.replace(messages=messages[:start] + renamed)


def _history(case: Case, actual: str, window: list[int] | None = None) -> Iterator[Suspect]:
    """With a `window`, only the loss of all that comes before one of those messages."""
    messages = case.messages
    everything = range(len(messages))
    prompts = int(messages[0]["role"] in INSTRUCTIONS)

    def keeping(places: Iterable[int], detail: str) -> Suspect:
        kept = sorted(places)
        gone = {
            f"the {messages[n]['role']} prompt" if n < prompts else "turns"
            for n in set(everything).difference(kept)
        }
        cut = Difference(
            Damage.HISTORY_CUT, "; ".join([detail, *consequences(messages, kept)]), extent=frozenset(gone)
        )
        return cut, case.replace(messages=[messages[n] for n in kept])

    def from_on(count: int) -> Iterator[Suspect]:
        instructions = [n for n in range(count) if messages[n]["role"] in INSTRUCTIONS]
        for start in ([], instructions[:1], instructions):
            yield keeping([*start, *everything[count:]], f"{count - len(start)} early messages are dropped")

    if window is not None:
        yield from chain.from_iterable(map(from_on, window))
        return
    for role in dict.fromkeys(message["role"] for message in messages):
        yield keeping((n for n in everything if messages[n]["role"] != role), f"{role} messages are dropped")
    spoken = (n for n, message in enumerate(messages) if text_of(message).strip() or calls_of(message))
    yield keeping(spoken, "empty messages are dropped")
    yield keeping((n for n in everything if messages[n] not in messages[:n]), "repeated messages are dropped")
    for count in _cuts(messages, actual):
        yield from from_on(count)
        yield keeping((n for n in everything if n != count), f"message {count} is dropped")
        yield keeping(everything[:count], f"the last {len(messages) - count} messages are dropped")


def _window(messages: list[Message], actual: str) -> list[int]:
    """Where the history may start, by following its texts backwards through the prompt."""
    end = len(actual)
    for index in range(len(messages) - 1, 0, -1):
        if messages[index]["role"] not in INSTRUCTIONS:
            end = actual.rfind(text_of(messages[index]).strip()[:80], 0, end)
            if end < 0:
                # A message without text, or with a common one, seems to be there when it is not.
                return list(range(index + 1, min(index + 1 + _SHORT, len(messages))))
    return []


def _cuts(messages: list[Message], actual: str) -> list[int]:
    """Where a history may have been cut. In a long one, only near where its texts stop or start to show."""
    if len(messages) <= _SHORT:
        return list(range(1, len(messages)))
    shown = [
        (n, text in actual) for n, message in enumerate(messages) if (text := text_of(message).strip()[:80])
    ]
    edges = [(low, high) for (low, was), (high, now) in pairwise(shown) if was != now]
    near = (n for low, high in (*edges[:2], *edges[-2:]) for n in range(low - 1, high + 3))
    return sorted({n for n in near if 0 < n < len(messages)})
