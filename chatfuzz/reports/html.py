"""One self-contained page."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2
import regex
from markupsafe import Markup, escape

from chatfuzz.data import visible
from chatfuzz.data.results import Report, TargetResult
from chatfuzz.reports import exploration, summary, text
from chatfuzz.reports.chips import strips
from chatfuzz.reports.diff import format_diff
from chatfuzz.reports.output import write_output
from chatfuzz.reports.terminal import FEW

_GLYPHS = {" ": "·", "\n": "↵", "\t": "⇥"}
_HIDDEN = regex.compile(rf" |{visible.INVISIBLE.pattern}|^\p{{M}}", regex.VERSION1)
"""A combining mark that starts a token has nothing to sit on."""
_MODES = ("answer", "prefill", "closed")


def write_html(report: Report, path: Path) -> None:
    write_output(path, render_html(report).encode())


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_safe,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = _shown
    folder = files(__package__) / "page"
    page, style, script = (
        (folder / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
    )
    outcomes = [summary.outcomes(target) for target in report.targets]
    few = len(report.targets) <= FEW
    return environment.from_string(page).render(
        report=report,
        targets=list(zip(report.targets, outcomes, strict=True)),
        columns=list(dict.fromkeys(name for row in outcomes for name in row)),
        few=few,
        budget=400 if few else 48,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        summary=summary,
        text=text,
        exploration=exploration,
        strips=strips,
        format_diff=format_diff,
        transitions=_transitions,
    )


def _safe(value: object) -> object:
    """Applied to every value that the page prints: escaping markup leaves bidi overrides at work."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible.visible(value, keep="\n")
    return value


def _shown(token: str) -> Markup:
    def glyph(match: regex.Match[str]) -> str:
        if match[0] in _GLYPHS:
            return f"<i>{_GLYPHS[match[0]]}</i>"
        return f"<u>{visible.escape(match[0])}</u>"

    return Markup(_HIDDEN.sub(glyph, str(escape(token))))


def _transitions(target: TargetResult) -> tuple[list[str], list[str]]:
    """The rows and columns of the table of neighbours."""
    pairs = [key.partition(">") for key in target.transitions]
    rows = list(dict.fromkeys(first for first, _, _ in pairs))
    columns = dict.fromkeys(second for _, _, second in pairs)
    return rows, sorted(
        columns, key=lambda name: (name in _MODES, rows.index(name) if name in rows else len(rows))
    )
