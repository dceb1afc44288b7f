"""Findings as annotations, under GitHub Actions."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.data.visible import visible
from chatfuzz.reports.summary import by_urgency, name_of
from chatfuzz.reports.text import clipped

_MOST = 10
"""GitHub shows no more of one severity for a step."""
_IN_MESSAGE = {ord(character): f"%{ord(character):02X}" for character in "%\r\n"}
_IN_KEY = _IN_MESSAGE | {ord(character): f"%{ord(character):02X}" for character in ":,"}


def in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


@contextmanager
def annotated(targets: Iterable[TargetResult], write: Callable[[str], object]) -> Iterator[None]:
    """The runner obeys commands in a log. It is told not to while a template's or a user's text is shown."""
    if not in_actions():
        yield
        return
    token = secrets.token_hex(16)
    write(f"::stop-commands::{token}")
    try:
        yield
    finally:
        write(f"::{token}::")
    new = [(target, f) for target in targets for f in by_urgency(target.findings) if not f.known]
    for severity in ("error", "warning"):
        for target, finding in [pair for pair in new if pair[1].severity == severity][:_MOST]:
            write(_annotation(target, finding))


def _annotation(target: TargetResult, finding: Finding) -> str:
    keys: dict[str, object] = {}
    lines = [clipped(finding.message, 400)]
    if finding.places:
        place, root = finding.places[0], Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
        path = Path(finding.template_file).resolve() if finding.template_file else None
        if path is not None and path.is_relative_to(root):
            keys = {"file": path.relative_to(root).as_posix(), "line": place.line, "col": place.column}
            keys["endColumn"] = place.column + place.width - 1
        else:
            lines.append(f"Line {place.line} of the template, column {place.column}.")
    keys["title"] = f"{name_of(target)}: {finding.id}"
    head = ",".join(f"{key}={visible(str(value)).translate(_IN_KEY)}" for key, value in keys.items())
    message = visible("\n".join(filter(None, [*lines, finding.remedy])), keep="\n")
    return f"::{finding.severity} {head}::{message.translate(_IN_MESSAGE)}"
