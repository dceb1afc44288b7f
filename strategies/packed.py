"""Cases that each carry many rare inputs at once, since a draw and a render cost more than a longer text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from hypothesis import strategies as st

from chatfuzz.data import build
from chatfuzz.data.case import Case, Json
from chatfuzz.strategies.classes import CLASSES, SAMPLES
from chatfuzz.strategies.forms import form
from chatfuzz.strategies.hosts import Hosts, filled, tool_with

Pack = dict[str, list[str]]

_TOKENIZED = 6000
"""A run spares its tokenizer most of the cases that are much longer."""
_EXCHANGES = 16
_NAME = re.compile(r"[\w.:/-]{1,56}", re.ASCII)
_KEY = re.compile(r"[\w.:/$@\[\] -]{1,56}")


@cache
def packs() -> st.SearchStrategy[Pack]:
    """Every form of every class once, but the samples that the sweeps use. Shrinks as each form does."""
    fresh = {name: forms[len(SAMPLES.get(name, ())) :] for name, forms in CLASSES.items()}

    @st.composite
    def pack(draw: st.DrawFn) -> Pack:
        return {
            name: [draw(form(text)) if "‹" in text else text for text in forms]
            for name, forms in fresh.items()
        }

    return pack()


def together(hosts: Hosts, pieces: Sequence[str], *joints: str) -> Iterator[Case]:
    """All the pieces in every kind of field, once for each way of joining them."""
    for joint, host in zip(joints, (hosts.brief, hosts.chat, hosts.brief), strict=False):
        yield filled(host, f"{{}}{joint}@{joint}{{}}", joint.join(pieces))


def for_the_tokenizer(hosts: Hosts, text: str) -> Iterator[Case]:
    size = _TOKENIZED * len(text) // max(len(json.dumps(text, ensure_ascii=False)), 1)
    for start in range(0, len(text), size or 1):
        yield filled(hosts.write("user"), "{} @ {}", text[start : start + size])


def as_messages(hosts: Hosts, pieces: Sequence[str]) -> Iterator[Case]:
    """Each as the whole of every field of one exchange."""
    return (hosts.dialogue(pieces[start : start + _EXCHANGES]) for start in range(0, len(pieces), _EXCHANGES))


def as_values(hosts: Hosts, values: Sequence[Json]) -> Iterator[Case]:
    """Each as a whole argument and as a value in a JSON result. Short strings are also choices."""
    if hosts.calls and values:
        arguments = {f"k{number}": value for number, value in enumerate(values)}
        case = hosts.loop([("f1", arguments, json.dumps(arguments, ensure_ascii=False))])
        choices = [
            value for value in dict.fromkeys(v for v in values if isinstance(v, str)) if len(value) < 24
        ]
        choice = {"k1": {"type": "string", "description": "P1", "enum": choices}} if choices else {}
        open_ended = build.tool("f1", "D1", {})
        yield case.replace(tools=[open_ended, build.tool("f2", "D2", choice)])


def as_names(hosts: Hosts, as_keys: Sequence[str], as_tools: Sequence[str]) -> Iterator[Case]:
    """Words, where they may be: as keys at two depths; as tools' names, the starts of ids and `name`."""
    names = list(dict.fromkeys(filter(_NAME.fullmatch, as_tools)))
    keys = dict.fromkeys(filter(_KEY.fullmatch, as_keys), "V1")
    if names:
        chat = hosts.write(hosts.system + "user assistant " * len(names))
        authors = [names[0]] * bool(hosts.system) + [name for name in names for _ in range(2)]
        yield chat.replace(messages=[m | {"name": n} for m, n in zip(chat.messages, authors, strict=True)])
    if hosts.calls and keys:
        forms: list[Json] = [keys, {"k1": keys, "k2": [keys]}]
        for arguments in forms + [dict.fromkeys(keys, inner) for inner in ({"k1": "V1"}, ["V1"])]:
            case = hosts.loop([("f1", arguments, json.dumps(arguments, ensure_ascii=False))])
            yield case.replace(tools=[tool_with(arguments)])
    if hosts.calls and names:
        ids = [f"{name}{number}" for number, name in enumerate(names)]
        calls = [(name, {"k1": "V1"}, "R1") for name in names]
        yield hosts.loop(calls, ids)
        # A parser sees only the last turn.
        if hosts.contract.tools.parallel:
            case = hosts.loop(calls)
            at_once = list(chain.from_iterable(m.get("tool_calls", ()) for m in case.messages))
            turn = build.message("assistant", "", tool_calls=at_once)
            yield case.replace(messages=[case.messages[0], turn, *case.messages[2::2]])
