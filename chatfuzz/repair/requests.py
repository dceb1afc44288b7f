"""The requests on which an edit is verified."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case
from chatfuzz.data.shapes import WAYS
from chatfuzz.engine.stream import fixed_cases, probe_cases, random_cases, swept_cases
from chatfuzz.rendering.subject import Subject

_FAR = 7_000_003
"""Added to the seed, so that no random case is one that the findings came from."""
_SHORT = 1500
_SWEPT, _FIRST_DRAWN, _DRAWN = 400, 60, 400
_OUTLINES = (
    *(
        "system user assistant user",
        "system system user",
        "user system user",
        "user user assistant assistant",
    ),
    *("tools system user assistant+call result assistant user", "tools user call+call result result user"),
    "tools user assistant system user call result",
)
_WITH_PICTURE = [{"type": "text", "text": "P1"}, {"type": "image", "url": "picture.png"}]
_RESULTS = ({"answer": "R1"}, [{"answer": "R1"}, {"answer": "R2"}], 7)


def screening(subject: Subject, seed: int) -> list[Case]:
    """Few and short enough for every proposal that ends its finding."""
    sweeps = (case for case in islice(swept_cases(subject), _SWEPT) if len(case.key) < _SHORT)
    drawn = islice(random_cases(subject, seed + _FAR), _FIRST_DRAWN)
    cases = chain(
        fixed_cases(subject), _shaped(subject), sweeps, (c for c in drawn if len(c.key) < 4 * _SHORT)
    )
    return list({case.key: case for case in cases}.values())


def fresh(subject: Subject, seed: int) -> Iterator[Case]:
    """For the whole patch: guesses at the template's own arguments and keys, then random cases."""
    yield from probe_cases(subject)
    yield from islice(random_cases(subject, seed + 2 * _FAR), _DRAWN)


def _shaped(subject: Subject) -> Iterator[Case]:
    """Each wire shape for each role, whether or not the contract accepts it, and results that are no text."""
    contract = subject.contract
    for outline in _OUTLINES:
        case = conversation(outline, ids=contract.tools.call_id)
        yield case
        for index, message in enumerate(case.messages):
            yield from (shape.made(case, way, message["role"]) for shape, way in WAYS)
            for content in (None, _WITH_PICTURE, *(_RESULTS if message["role"] == "tool" else ())):
                messages = [
                    *case.messages[:index],
                    {**message, "content": content},
                    *case.messages[index + 1 :],
                ]
                yield case.replace(messages=messages).coming_from("probe")
