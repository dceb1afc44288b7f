"""What an adapter does to the plainest request, and so presumably to all."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from chatfuzz.compare.comparison import Comparison
from chatfuzz.compare.diagnosis import Diagnosis, Habits, View, unrelated
from chatfuzz.compare.texts import MARKER
from chatfuzz.data.case import Case
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.data.situations import leading_instructions
from chatfuzz.rendering.evidence import first_difference
from chatfuzz.rendering.rendering import NotApplicable
from chatfuzz.rendering.twin import marker
from chatfuzz.serving.samples import PLAINEST, asking

_ODD = asking("\ufb01 e\u0301 \u00e9 \u200b.")


def habits_of(
    adapter: Adapter, reply: Outcome, comparison: Comparison, plain: Diagnosis, meant: Callable[[Case], Case]
) -> Habits:
    """`reply` is its answer to the plainest request."""
    view, case = partial(comparison.view, reply=reply), meant(PLAINEST)
    expected = view(case)
    if not expected:
        return Habits()
    actual = plain.without_ends(expected, comparison.read(reply))[1]
    system = _added_system(case, view, actual) if not actual.startswith(expected) else ""
    if system:
        case = _instructed(case, system)
        expected = view(case) or ""
    prefix, found, suffix = actual.partition(expected)
    try:
        wanted = view(_instructed(meant(_ODD), system) if system else meant(_ODD))
    except NotApplicable:
        wanted = None
    return Habits(
        prefix=prefix if found else "",
        suffix=suffix,
        header=expected[first_difference(expected, view(case.in_mode("closed"))) or len(expected) :],
        system=system,
        other_format=not found and unrelated(expected, actual),
        changes_letters=_letters(wanted or "") != _letters(comparison.read(adapter.serve(_ODD))),
    )


def _added_system(case: Case, view: View, actual: str) -> str:
    """The text that stands where the template would write a system message."""
    if leading_instructions(case.messages):
        return ""
    before, found, after = (view(_instructed(case, marker(0))) or "").partition(marker(0))
    text = actual.removeprefix(before).rpartition(after)[0] if found and after else ""
    whole = text.strip() and not MARKER.search(text) and view(_instructed(case, text))
    return text if whole and actual.startswith(whole) else ""


def _instructed(case: Case, text: str) -> Case:
    return case.replace(messages=[{"role": "system", "content": text}, *case.messages])


def _letters(text: str) -> list[str]:
    return [character for character in text if not character.isascii()]
