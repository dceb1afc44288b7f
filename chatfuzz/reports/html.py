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
from chatfuzz.reports import exploration, places, summary, text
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
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_safe,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = _shown
    style, script = (
        (files(__package__) / "page" / name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    few = len(report.targets) <= FEW
    environment.globals.update(
        few=few,
        budget=400 if few else 48,
        summary=summary,
        text=text,
        places=places,
        exploration=exploration,
        strips=strips,
        format_diff=format_diff,
        transitions=_transitions,
        held=_held,
        short=lambda target: summary.name_of(target).rpartition("/")[2] or target.source,
    )
    return environment.get_template("page.html").render(
        report=report,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _held(target: TargetResult) -> dict[str, summary.Outcome]:
    return {name: outcome for name, outcome in summary.outcomes(target).items() if outcome.status == "passed"}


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
