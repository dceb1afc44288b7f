"""Fixed cases whose parts are equal or nearly so, which a cache or a filter for duplicates takes for one."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from chatfuzz.data import build
from chatfuzz.data.case import Case, Json
from chatfuzz.data.fields import with_arguments
from chatfuzz.strategies.hosts import Hosts, filled
from chatfuzz.strategies.transitions import with_content

_LONG = "The same long opening. " * 14
_LONGEST_KEY = 8192
_TEXTS = ("Café open", "Café open", "café OPEN", "Cafe\u0301 open", "Café  open", "open Café", "Café open!")
_AROUND = (f"{_LONG}1{_LONG}", f"{_LONG}2{_LONG}", f"{_LONG}1{_LONG}")
_VALUES: tuple[Json, ...] = (1, 1, 1, 1, True, 1.0, "1", [1, 2], [2, 1], [1, 1], 0, False, None, "")


def repeat_cases(hosts: Hosts, numbers: Iterable[int] = ()) -> Iterator[Case]:
    """Any of the `numbers` may be how much of a text goes into a key."""
    write = hosts.write
    yield hosts.dialogue(_TEXTS)
    yield hosts.dialogue(_AROUND)
    # A cache that outlives the request needs the near copies one after the other.
    for text in (*_AROUND[:2], *_TEXTS[1:5]):
        yield filled(hosts.brief, "@", text)
    if longest := max((number for number in numbers if len(_LONG) < number <= _LONGEST_KEY), default=0):
        same = _LONG * (longest // len(_LONG) + 1)
        yield from (filled(hosts.brief, "@", f"{same}{middle}{same}") for middle in "12")
    for outline in (
        "user user",
        "system system user",
        "user assistant assistant user",
        "system user system user",
    ):
        yield filled(write(outline), "@", "Again")
    if not hosts.calls:
        return
    yield hosts.loop(("f1", {"k1": value}, json.dumps(value)) for value in _VALUES)
    yield hosts.loop(
        [("f1", {"k1": 1, "k2": 2}, "R1"), ("f1", {"k2": 2, "k1": 1}, "R2"), ("F1", {"k1": 1, "K1": 2}, "R3")]
    )
    # Some clients number the calls of each turn from the start.
    first = write("tools user call result assistant user call result")
    again = first.messages[5]["tool_calls"][0] | {"id": first.messages[2]["tool_call_id"]}
    last = [first.messages[5] | {"tool_calls": [again]}, build.result(again, "R2")]
    yield first.replace(messages=[*first.messages[:5], *last])
    if hosts.contract.tools.parallel:
        case = write("tools user call+call+call+call+call " + "result " * 5)
        calls = [with_arguments(call, {"k1": "V1"}) for call in case.messages[1]["tool_calls"]]
        yield filled(with_content(case, 1, "", tool_calls=calls), "@", "Again")
