"""How far a long run has got, and how much was still new as it went on."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from rich.text import Text

from chatfuzz.data.durations import clock
from chatfuzz.data.results import Exploration
from chatfuzz.reports.summary import counted
from chatfuzz.reports.text import rows

_PERIODS = 6
_SHORTEST = 4.0


class Period(NamedTuple):
    until: str
    findings: int
    branches: int


def periods(explored: Exploration) -> list[Period]:
    """Each is as long as all before it, since each new thing tends to cost more than the last."""
    earlier = (explored.seconds / 2**n for n in range(_PERIODS - 1, 0, -1))
    ends = [-1.0, *(end for end in earlier if end >= _SHORTEST), explored.seconds]
    found = []
    for start, end in pairwise(ends):
        kinds = [news.kind for news in explored.news if start < news.seconds <= end]
        found.append(Period(clock(end), kinds.count("finding"), kinds.count("branch")))
    return found


def shares(explored: Exploration) -> Iterator[tuple[int, int, str]]:
    again = f"; all of them in {counted(explored.tour.completed, 'earlier tour')}" * bool(
        explored.tour.completed
    )
    for (passed, total), what in (
        (explored.code_points, "code points"),
        (explored.vocabulary_entries, "vocabulary entries"),
    ):
        if total:
            yield passed, total, f"{passed:,} of {total:,} {what}{again}"


def kept(explored: Exploration) -> str:
    code = f"; {counted(explored.code_branches, 'branch', 'branches')} of your own code" * bool(
        explored.code_branches
    )
    return f"{counted(explored.kept, 'case')} kept, {explored.resumed:,} resumed from earlier runs{code}"


def advice(explored: Exploration) -> str:
    last = _last_news(explored)
    since = f"The last new thing came at {clock(last)}" if explored.news else "Nothing was new"
    since += f" {'of' if explored.news else 'in'} {clock(explored.seconds)}"
    if explored.news and 2 * last > explored.seconds:
        return f"{since}, so a longer run may well find more."
    if _toured(explored) < 1 and not explored.tour.completed:
        return f"{since}, but the tour is not complete. The next run goes on with it."
    return f"{since}, and the tour has been completed, so a longer run is unlikely to find much."


def outlook(explored: Exploration) -> str:
    """For a line of progress."""
    quiet = explored.seconds - _last_news(explored)
    return f"tour {int(100 * _toured(explored))}%, nothing new for {clock(quiet)}"


def exploration_rows(explored: Exploration | None) -> Iterator[Text]:
    if explored is None:
        return
    yield from rows("tour", [line for _, _, line in shares(explored)])
    yield from rows("corpus", [kept(explored)])
    columns = [Period._fields, *periods(explored)]
    table = [
        f"{first:<8}" + "".join(f"{cell or '-':>9}" for cell in rest)
        for first, *rest in zip(*columns, strict=True)
    ]
    yield from rows("new", [Text(table[0], "dim"), *table[1:], advice(explored)])


def _last_news(explored: Exploration) -> float:
    return max((news.seconds for news in explored.news), default=0.0)


def _toured(explored: Exploration) -> float:
    passed, total = map(sum, zip(explored.code_points, explored.vocabulary_entries, strict=True))
    return float(passed / total)
