"""One formatter for the terminal, pytest and JUnit. Everything it returns is safe to print."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from chatfuzz.data.results import Evidence, Finding, Problem, Side, listed_rows
from chatfuzz.data.visible import quoted, visible
from chatfuzz.rendering.evidence import first_difference
from chatfuzz.reports.places import place_lines
from chatfuzz.reports.summary import command, counted, request_of, status_of
from chatfuzz.storage.files import dumps

STYLES = {"error": "bold red", "warning": "bold yellow", "known": "cyan"}
RETURNED = "It was marked as fixed, and has come back."

_LABEL = 10
_WIDTH = 88
_CHARS = 80
_LINE = 160
_TOKENS = 8
_CASE_LINES = 24
_CASE_WIDTH = 400


def format_finding(finding: Finding) -> str:
    return finding_text(finding).plain


def format_problem(problem: Problem) -> str:
    return problem_text(problem).plain


def finding_text(finding: Finding, ascii_only: bool = False, *, verbose: bool = True) -> Text:
    """Without `verbose`, each prompt is shown at the damage alone, and IDs only where they tell more."""
    status = status_of(finding)
    lines = [
        Text.assemble(
            (status, STYLES[status]), " ", (visible(finding.id), "bold"), "  ", (facts(finding), "dim")
        ),
        *(Text(f"  {line}") for line in visible(finding.message, keep="\n").split("\n")),
        *place_lines(finding),
    ]
    if finding.returned:
        lines.append(Text(f"  {RETURNED}", "red"))
    if finding.why:
        lines.append(row("why", visible(" ".join(finding.why.split()))))
    if finding.known and finding.reason:
        lines.append(row("reason", visible(finding.reason)))
    lines += rows("case", case_lines(finding.case))
    if finding.evidence:
        shown = verbose or finding.path != "reference" or not _shows_in_text(finding.evidence)
        lines += _evidence(finding.evidence) if shown else _excerpts(finding.evidence)
    if finding.remedy:
        lines.append(row("remedy", visible(finding.remedy)))
    if finding.reproduce:
        lines.append(row("reproduce", Text(command(finding.reproduce, ascii_only), "green")))
    return Text("\n").join(lines)


def finding_lines(findings: Sequence[Finding], labelled: bool = True) -> Iterator[Text]:
    """A line for each, in columns: its status, its id, the request that shows it, and what is wrong."""
    names, requests = [visible(f.id) for f in findings], [visible(request_of(f)) for f in findings]
    name_width, request_width = (max(map(len, column), default=0) for column in (names, requests))
    for finding, name, request in zip(findings, names, requests, strict=True):
        status = status_of(finding)
        said = (finding.known and finding.reason) or finding.message
        first = visible(said.partition("\n")[0])
        yield Text.assemble(
            (f"  {status:<8}" if labelled else "  ", STYLES[status]),
            f"{name:<{name_width}}  ",
            (f"{request:<{request_width}}  ", "dim"),
            first if len(first) <= _LINE else f"{first[: _LINE - 3]}...",
        )


def problem_text(problem: Problem) -> Text:
    lines = [problem_heading(problem)]
    if problem.evidence:
        # A locked template is no prompt: its tail says nothing.
        lines += _evidence(problem.evidence, tails=problem.kind != "lock")
    if problem.kind in ("lock", "snapshot"):
        lines.append(row("to accept", Text("chatfuzz approve --reason TEXT", "green")))
    return Text("\n").join(lines)


def problem_heading(problem: Problem) -> Text:
    name = (visible(problem.name), "bold")
    return Text.assemble((problem.kind, STYLES["error"]), " ", name, "\n  ", visible(problem.message))


def facts(finding: Finding) -> str:
    parts = [counted(finding.count, "case")]
    if finding.rows:
        parts.append(listed_rows(finding.rows))
    if finding.path not in ("reference", "rows"):
        parts.append(f"via {visible(finding.path)}")
    if finding.seed is not None:
        parts.append(f"seed {finding.seed}")
    return ", ".join(parts)


def row(label: str, content: str | Text) -> Text:
    return Text.assemble((f"  {label:<{_LABEL}} ", "dim"), content)


def rows(label: str, contents: Iterable[str | Text]) -> list[Text]:
    return [row("" if place else label, content) for place, content in enumerate(contents)]


def case_lines(case: dict[str, Any]) -> list[str]:
    """The case as JSON, with a line for each message and tool. It is valid unless it had to be cut."""
    entries = []
    for key, value in case.items():
        if isinstance(value, list) and len(value) > 1:
            items = ",\n".join(f"   {dumps(item, None)}" for item in value)
            entries.append(f"{dumps(key)}: [\n{items}]")
        else:
            entries.append(f"{dumps(key)}: {dumps(value, None)}")
    lines = [clipped(line, _CASE_WIDTH) for line in ("{" + ",\n ".join(entries) + "}").split("\n")]
    if len(lines) > _CASE_LINES:
        half = _CASE_LINES // 2
        lines[half:-half] = [f"   ... {counted(len(lines) - 2 * half, 'more line')} ..."]
    return lines


def clipped(text: str, limit: int) -> str:
    if len(text) <= limit + 40:
        return text
    return f"{text[: limit // 2]} ... {len(text) - limit:,} more characters ... {text[-limit // 2 :]}"


def lengths(side: Side) -> str:
    sizes = ((side.text, "character"), (side.ids, "ID"))
    return ", ".join(counted(len(value), noun) for value, noun in sizes if value is not None)


def place(evidence: Evidence) -> str | None:
    """Such as `first difference at character 3, token 1`."""
    actual, expected = evidence.actual, evidence.expected
    at = ", ".join(
        f"{noun} {n}"
        for noun, n in (("character", evidence.char), ("token", evidence.token))
        if n is not None
    )
    if not at:
        return None
    differs = expected is not None and (
        first_difference(actual.text, expected.text) is not None
        or first_difference(actual.ids, expected.ids) is not None
    )
    return f"{'first difference' if differs else 'damage'} at {at}"


def special_positions(side: Side) -> str:
    """Such as `'<s>' at 0, 1; '</s>' at 16`."""
    names = side.tokens or [str(number) for number in side.ids or []]
    places: dict[str, list[str]] = {}
    for position in side.special:
        if 0 <= position < len(names):
            places.setdefault(names[position], []).append(str(position))
    return clipped(
        "; ".join(f"{quoted(name)} at {', '.join(at)}" for name, at in places.items()), _CASE_WIDTH
    )


def _shows_in_text(evidence: Evidence) -> bool:
    actual, expected = evidence.actual, evidence.expected
    return actual.text is not None and (expected is None or expected.text not in (None, actual.text))


def _excerpts(evidence: Evidence) -> Iterator[Text]:
    for label, side in (("prompt", evidence.actual), ("expected", evidence.expected)):
        if side is not None and side.text is not None:
            last = max(0, len(side.text) - _CHARS)
            start = last if evidence.char is None else min(max(0, evidence.char - _CHARS // 2), last)
            yield from _characters(label, side.text, start, evidence.char)
            yield from _trained(side)


def _trained(side: Side) -> Iterator[Text]:
    if (stretches := side.trained_text()) is not None:
        yield row("  trained", clipped(" ".join(map(quoted, stretches)), 2 * _CHARS) or "nothing")


def _evidence(evidence: Evidence, tails: bool = True) -> Iterator[Text]:
    if where := place(evidence):
        yield row("where", where)
    for label, side in (("prompt" if tails else "actual", evidence.actual), ("expected", evidence.expected)):
        if side is None:
            continue
        yield row(label, Text.assemble((visible(side.label), "bold"), f": {lengths(side)}"))
        yield from _trained(side)
        text, ids = side.text or "", side.ids or []
        char, token = evidence.char, evidence.token
        # The tail shows a place near the end by itself.
        apart = (char is not None and (not tails or char < len(text) - _CHARS + _CHARS // 4)) or (
            token is not None and token < len(ids) - 2 * _TOKENS
        )
        if apart:
            if char is not None and side.text is not None:
                yield from _characters("  there", text, max(0, char - _CHARS // 2), char)
            if token is not None:
                yield from _token_rows(side, max(0, token - 3), token + 5, token)
        if tails:
            if side.text is None:
                yield row("  tail", "")
            else:
                yield from _characters("  tail", text, max(0, len(text) - _CHARS), None if apart else char)
            mark = None if apart else token
            start = len(ids) - _TOKENS if mark is None else min(len(ids) - _TOKENS, mark - 3)
            yield from _token_rows(side, max(0, start), len(ids), mark)
        if evidence.expected is not None and side.ids is not None and side.tokens is not None:
            yield row("  special", special_positions(side) or "none")


def _characters(label: str, text: str, start: int, mark: int | None) -> Iterator[Text]:
    piece = text[start : start + _CHARS]
    lead = "..." if start else ""
    shown = quoted(piece)
    yield row(
        label, Text.assemble((lead, "dim"), shown, ("..." if start + _CHARS < len(text) else "", "dim"))
    )
    if mark is not None and start <= mark <= start + len(piece):
        # Python chooses a repr's quotes from the whole string, so each character is measured by itself.
        widths = (2 if c == shown[0] else cell_len(quoted(c)) - 2 for c in piece[: mark - start])
        yield row("", Text(" " * (len(lead) + 1 + sum(widths)) + "^", "bold red"))


def _token_rows(side: Side, start: int, stop: int, mark: int | None = None) -> Iterator[Text]:
    """IDs above their tokens, in columns."""
    ids, tokens, special = side.ids or [], side.tokens or [], set(side.special)
    top, bottom, caret = Text(), Text(), None

    def flush() -> Iterator[Text]:
        top.rstrip()
        bottom.rstrip()
        if top:
            yield row("  IDs", top)
        if tokens and bottom:
            yield row("  tokens", bottom)
        if caret is not None:
            yield row("", Text(" " * caret + "^", "bold red"))

    for position in range(start, min(stop, len(ids))):
        number = str(ids[position])
        token = quoted(tokens[position]) if position < len(tokens) else ""
        width = max(len(number), cell_len(token)) + 1
        if top and len(top) + width > _WIDTH:
            yield from flush()
            top, bottom, caret = Text(), Text(), None
        if position == mark:
            caret = len(top)
        top.append(number.ljust(width), "dim")
        bottom.append(token + " " * (width - cell_len(token)), "magenta" if position in special else "")
    if ids and mark == len(ids):
        caret = len(top)
    yield from flush()
