"""The whole text and token diff of a change, for a person who is about to approve it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from rich.text import Text

from chatfuzz.data.results import Problem, Side
from chatfuzz.data.visible import quoted, visible
from chatfuzz.reports.text import lengths, problem_heading

_CONTEXT = 2


def format_diff(problem: Problem) -> str:
    return diff_text(problem).plain


def diff_text(problem: Problem) -> Text:
    lines = [problem_heading(problem)]
    if problem.evidence:
        new = problem.evidence.actual
        old = problem.evidence.expected or Side(label="nothing", text="")
        lines.append(Text(f"  --- {visible(old.label)}: {lengths(old)}", "red"))
        lines.append(Text(f"  +++ {visible(new.label)}: {lengths(new)}", "green"))
        lines += _lines(old.text or "", new.text or "")
        if old.ids is not None and new.ids is not None:
            lines += _tokens(old, new)
    return Text("\n").join(lines)


def _lines(old: str, new: str) -> Iterator[Text]:
    """Each line is a repr, so that a changed line ending or trailing space shows."""
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        yield Text(f"  @@ line {group[0][1] + 1}", "cyan")
        for tag, a, a_end, b, b_end in group:
            if tag == "equal":
                yield from (Text(f"    {quoted(line)}", "dim") for line in before[a:a_end])
            else:
                yield from (Text(f"  - {quoted(line)}", "red") for line in before[a:a_end])
                yield from (Text(f"  + {quoted(line)}", "green") for line in after[b:b_end])


def _tokens(old: Side, new: Side) -> Iterator[Text]:
    def listed(side: Side, start: int, stop: int) -> str:
        ids, tokens = side.ids or [], side.tokens
        return "  ".join(
            f"{ids[n]} {quoted(tokens[n])}" if tokens else str(ids[n]) for n in range(start, stop)
        )

    for tag, a, a_end, b, b_end in SequenceMatcher(None, old.ids or [], new.ids or []).get_opcodes():
        if tag != "equal":
            yield Text(f"  @@ token {a}", "cyan")
            if a < a_end:
                yield Text(f"  - {listed(old, a, a_end)}", "red")
            if b < b_end:
                yield Text(f"  + {listed(new, b, b_end)}", "green")
