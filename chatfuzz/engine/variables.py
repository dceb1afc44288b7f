"""Cases that vary the template's own variables, and which of them the general properties may judge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from chatfuzz.data.case import Case, Json
from chatfuzz.loading.analysis import Analysis
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import MARKER, any_of, mark
from chatfuzz.strategies.hosts import Hosts, filled

_MOST_VALUES = 12
_GUESSES = (True, "some text", ["some", "text"])


def variable_cases(subject: Subject) -> Iterator[Case]:
    """Each variable with the values that the template tests it for. The matrix has the thinking switch.

    A guess at a value is a probe, and so is a value that picks another format: only an adapter can be held to
    those.
    """
    analysis, contract = subject.analysis, subject.contract
    names = [name for name in analysis.variables if name != contract.reasoning.switch]
    hosts = [filled(host, '{} "Қ&ä"  <x>\n{}') for host in Hosts(contract).both] if names else []
    # The variables take turns, so a small budget reaches each.
    for row in zip_longest(*([{name: value} for value in _values(analysis, name)] for name in names)):
        for option, host in ((option, host) for option in filter(None, row) for host in hosts):
            case = host.replace(chat_template_kwargs=option)
            if _keeps_format(subject, host, case):
                yield case
            elif subject.adapter is not None:
                yield case.coming_from("probe")
    for name in names if subject.adapter is not None else ():
        for guess in () if _values(analysis, name) else _GUESSES:
            yield hosts[-1].replace(chat_template_kwargs={name: guess}).coming_from("probe")


def _values(analysis: Analysis, name: str) -> list[Json]:
    if name in analysis.flags:
        return [True, False]
    return ["some text"] if name in analysis.worded else analysis.variables[name][:_MOST_VALUES]


def _keeps_format(subject: Subject, host: Case, case: Case) -> bool:
    """A value such as `tool_choice="none"` takes fields or turn markers away, and that is its purpose."""
    plain, varied = (subject.prompt(mark(one, subject.contract).case) for one in (host, case))
    if not isinstance(plain, str) or not isinstance(varied, str):
        return True
    turns = turns_of(subject.contract).values()
    borders = any_of(tuple(filter(None, (text for turn in turns for text in (turn.open, *closers_of(turn))))))
    return all(Counter(kind.findall(plain)) <= Counter(kind.findall(varied)) for kind in (MARKER, borders))
