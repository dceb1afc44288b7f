"""What `chatfuzz fix` says beside its patch."""

from __future__ import annotations

from pathlib import Path

from rich.console import Console
from rich.text import Text

from chatfuzz.data.visible import visible
from chatfuzz.repair.fixing import Repair

_LABELS = {"fixed": ("fixed", "green"), "withheld": ("withheld", "yellow"), "left": ("not fixed", "red")}


def print_repair(repair: Repair, console: Console, written: Path | None = None) -> None:
    def say(text: str, label: str = "", style: str = "") -> None:
        console.print(Text.assemble((f"{label:<10}" if label else "", style), visible(text)), soft_wrap=True)

    for outcome in sorted(repair.outcomes, key=lambda outcome: list(_LABELS).index(outcome.status)):
        finding = outcome.finding
        say(f"{finding.id}: {finding.message}", *_LABELS[outcome.status])
        unsafe = "" if outcome.safe else " Unsafe: it changes ordinary prompts."
        say(f"{outcome.edit}.{unsafe}" if outcome.edit else finding.remedy or "", " ")
    for note in (*(problem.message for problem in repair.result.problems), *repair.result.notes):
        say(note)
    for line in _summary(repair, written):
        say(line)


def _summary(repair: Repair, written: Path | None) -> list[str]:
    statuses = [outcome.status for outcome in repair.outcomes]
    if not statuses:
        lines = ["There is nothing to fix."]
    else:
        lines = [f"Fixed {statuses.count('fixed')} of {len(statuses)} findings."]
    if repair.changes:
        lines[0] += f" The patch was verified on {repair.compared:,} requests."
    if withheld := statuses.count("withheld"):
        lines.append(
            f"Add --unsafe for {withheld} more. The model may have been trained on the prompts that change."
        )
    if any(outcome.status == "fixed" and not outcome.safe for outcome in repair.outcomes):
        lines.append("The patch is unsafe: the model may have been trained on the prompts that it changes.")
    if any(change.path is None for change in repair.changes):
        lines.append("The patch is for the template alone, since the file that holds it is no text.")
    if written:
        lines.append(f"Wrote {written}.")
    if written and len(repair.changes) > 1:
        lines.append(
            f"The patch changes {', '.join(change.name for change in repair.changes)}: apply it to get all."
        )
    return lines
