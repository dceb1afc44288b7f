"""Fixed cases that are large in one way each, and larger than any number in the code under test."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator

from chatfuzz.data import build
from chatfuzz.data.case import Case, Json
from chatfuzz.strategies.hosts import Hosts, filled, tool_with
from chatfuzz.strategies.transitions import with_content

LONGEST_TEXT = 70_000
LONGEST_HISTORY = 260
"""A template's numbers up to these are taken for limits."""
_PROSE = 'Some long words, and "one" more: сөз 🙂.\n'


def size_cases(hosts: Hosts, in_template: Collection[int], in_code: Collection[int]) -> Iterator[Case]:
    """One case past the greatest number is past all the others too."""

    def beyond(least: int, most: int, most_in_template: int = 0) -> int:
        limits = [*(n for n in in_code if n <= most), *(n for n in in_template if n < most_in_template)]
        return max([least, *limits]) + 2

    write, think = hosts.write, hosts.think
    count = beyond(64, 0, LONGEST_HISTORY)
    # A tokenizer gets only some of the long cases, and always the first.
    longest = "some long words " * (beyond(100_000, 1_100_000) // 16 + 1)
    yield hosts.loop([("f1", {}, longest)]) if hosts.calls else filled(write("user"), "{} @ {}", longest)
    yield write("user assistant " * (beyond(count if hosts.calls else 200, 1100) // 2) + "user")
    yield filled(hosts.chat, "{} @", "Ұзын мәтін.\n" * 90)
    yield filled(hosts.brief, "{} @ {}", _PROSE * (beyond(4400, 66_000) // len(_PROSE) + 1))
    yield filled(write("user"), "{} @ {}", "x " * beyond(17_000, 270_000))
    yield filled(hosts.brief, "{}\n@", "\n".join(str(n % 100) for n in range(beyond(256, 5000))))
    run = beyond(64, 1100)
    yield filled(
        hosts.brief, "{}@{}", " ".join(["", "Qz7a" * run, *(char * run for char in "a \n!"), "go " * run])
    )
    yield write(hosts.system + f"user {think}assistant " * 9)
    many = beyond(32, 520)
    yield with_content(write("user"), 0, [{"type": "text", "text": f"U{n}"} for n in range(many)])
    if hosts.contract.content.documents:
        yield write("user", documents=[{"title": f"H{n}", "text": f"B{n}"} for n in range(many)])
    if not hosts.calls:
        return
    many = max(beyond(32, 260), 0 if count < 70 else min(count, 130))
    yield write("tools " * max(many, beyond(128, 520)) + "user")
    yield write("tools user " + f"{think}call result " * max(many, 100))
    if hosts.contract.tools.parallel:
        yield write(f"tools user {'+'.join(['call'] * many)} {'result ' * many}")
        yield write(f"tools user {'+'.join(['call'] * many)}")
    items = list(range(beyond(128, 5000)))
    wide: dict[str, Json] = {f"k{number}": f"V{number}" for number in range(many)} | {"list": items}
    yield with_content(hosts.calling(wide, tool_with(wide)), 2, json.dumps([{"id": item} for item in items]))
    choices = [f"E{number}" for number in range(beyond(64, 1100))]
    yield write(
        "user",
        tools=[build.tool("f1", "D1", {"k1": {"type": "string", "description": "P1", "enum": choices}})],
    )
    deep: Json = "V1"
    nested: Json = 1
    for _ in range(beyond(6, 32)):
        deep, nested = {"k1": deep}, [nested]
    yield with_content(
        hosts.calling(deep | {"k2": nested}, tool_with(deep | {"k2": nested})), 2, json.dumps(deep)
    )
    # Names that differ only at their ends become one where they are cut.
    stem = "n" * (beyond(62, 126) - 1)
    ids = ["c" * beyond(64, 256) + end for end in "12"]
    yield hosts.loop([(stem + end, {f"{stem}1": "V1", f"{stem}2": "V2"}, f"R{end}") for end in "12"], ids)
