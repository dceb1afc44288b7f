"""Ready parts for `--expected`: each takes a request dict and returns the request that a gateway means.

A part also tells chatfuzz what it promises, such as a token budget, so a family need not say it again.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from typing import Literal, Protocol

from chatfuzz.data.case import Json
from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.data.promises import PLACES, PLACES_OF_ROLE, Promises
from chatfuzz.data.situations import leading_instructions

__all__ = ["Refused", "add_system_prompt", "compose", "keep_window", "sanitise_markers"]

Request = dict[str, Json]
Change = Callable[[Request], Request]


class Refused(Exception):
    """Raise it in `expected` for a request that the gateway means to turn down."""


class Model(Protocol):
    """What a part asks of the model under test, where it was not told."""

    @property
    def markers(self) -> Collection[str]: ...

    def count(self, request: Request) -> int: ...


model: ContextVar[Model] = ContextVar("model")
"""Set while chatfuzz calls `expected`."""


@dataclass(frozen=True)
class Part:
    steps: tuple[Change, ...]
    promises: Promises

    def __call__(self, request: Request) -> Request:
        for step in self.steps:
            request = step(request)
            if not isinstance(request, dict):
                raise TypeError(f"{getattr(step, '__name__', 'a step')} returned no request")
        return request


def compose(*steps: Change) -> Part:
    """Apply parts, and functions of your own, in this order."""
    parts = [step if isinstance(step, Part) else Part((step,), Promises()) for step in steps]
    promises = reduce(Promises.__or__, (part.promises for part in parts), Promises())
    return Part(tuple(step for part in parts for step in part.steps), promises)


def add_system_prompt(
    text: str,
    *,
    own: Literal["merge", "separate", "replace", "keep"] = "merge",
    separator: str = "\n\n",
) -> Part:
    """Put `text` first, as a system message.

    `own` is for a request that starts with a system message of its own: `merge` puts the text before that
    message's, `separate` before that message, `replace` in place of all leading ones, and `keep` nowhere.
    In a merge, text parts are joined with a newline, so that no two of them make a marker.
    """
    if own not in ("merge", "separate", "replace", "keep"):
        raise ValueError(f"own must be 'merge', 'separate', 'replace' or 'keep', not {own!r}")

    def change(request: Request) -> Request:
        messages, added = request["messages"], {"role": "system", "content": text}
        if own == "replace":
            messages = [added, *messages[len(leading_instructions(messages)) :]]
        elif own == "separate" or messages[0]["role"] != "system":
            messages = [added, *messages]
        elif own == "merge":
            parts = messages[0].get("content") or ""
            theirs = parts if isinstance(parts, str) else "\n".join(part.get("text") or "" for part in parts)
            messages = [messages[0] | {"content": text + separator + theirs}, *messages[1:]]
        return request | {"messages": messages}

    return Part((change,), Promises(replaces_system=own == "replace"))


def keep_window(
    *,
    tokens: int | None = None,
    messages: int | None = None,
    count: Callable[[Request], int] | None = None,
) -> Part:
    """Drop the oldest exchanges until the prompt has at most so many `tokens`, or so many `messages`.

    Leading system messages stay, and are not among the `messages`. What follows them starts at a user
    message, so no result loses its call. The last exchange always stays: if it is over `tokens`, the request
    is refused. `count` takes the place of the length of the model's own prompt, and promises no budget.
    """
    if tokens is None and messages is None:
        raise ValueError("give tokens, messages or both")
    if any(limit is not None and limit < 1 for limit in (tokens, messages)):
        raise ValueError("a window holds at least one token and one message")

    def change(request: Request) -> Request:
        head = leading_instructions(request["messages"])
        rest = request["messages"][len(head) :]
        starts = [0, *(n for n, message in enumerate(rest) if n and message["role"] == "user")]
        if messages is not None:
            starts = [n for n in starts if len(rest) - n <= messages] or starts[-1:]

        def window(start: int) -> Request:
            return request | {"messages": head + rest[start:]}

        def fits(start: int) -> bool:
            return tokens is None or (count or _model("count").count)(window(start)) <= tokens

        first = 0 if fits(starts[0]) else bisect_left(starts, True, 1, key=fits)
        if first == len(starts):
            raise Refused(f"the last exchange alone is over {tokens} tokens")
        return window(starts[first])

    return Part((change,), Promises(max_tokens=None if count else tokens))


def sanitise_markers(
    markers: Iterable[str] | None = None,
    *,
    replace: str | Callable[[str], str] = "",
    roles: Collection[str] | None = None,
) -> Part:
    """Replace each marker, by default each of the model's control tokens, until none is left.

    `replace` is a text, or a function of the marker. Without `roles`, every string and key of the request is
    sanitised; with them, only the messages of those roles.
    """
    if isinstance(markers, str) or isinstance(roles, str):
        raise TypeError("give markers and roles as lists")
    if unknown := set(roles or ()) - PLACES_OF_ROLE.keys():
        raise ValueError(f"{min(unknown)!r} is no role: give some of {', '.join(PLACES_OF_ROLE)}")
    given = None if markers is None else list(filter(None, markers))

    def change(request: Request) -> Request:
        unsafe = _model("markers").markers if given is None else given

        def clean(value: Json) -> Json:
            if isinstance(value, dict):
                return {clean(key): clean(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(clean, value))
            return _without(unsafe, replace, value) if isinstance(value, str) else value

        if roles is None:
            return dict(clean(request))
        return request | {"messages": [clean(m) if m["role"] in roles else m for m in request["messages"]]}

    places = PLACES if roles is None else [place for role in roles for place in PLACES_OF_ROLE[role]]
    return Part((change,), Promises(sanitises=frozenset(places)))


def _without(markers: Collection[str], replace: str | Callable[[str], str], text: str) -> str:
    """Taking one marker out may join the halves of another."""
    for _ in range(len(text) + 1):
        found = [marker for marker in markers if marker in text]
        if not found:
            return text
        for marker in found:
            harmless = replace if isinstance(replace, str) else replace(marker)
            if marker in harmless:
                raise ValueError(f"the replacement of {marker!r} holds that marker")
            text = text.replace(marker, harmless)
    raise ValueError("the replacements keep making new markers")


def _model(argument: str) -> Model:
    try:
        return model.get()
    except LookupError:
        raise ChatfuzzError(f"Outside a chatfuzz run there is no model to ask. Give `{argument}`.") from None
