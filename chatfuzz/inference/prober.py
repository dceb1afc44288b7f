"""Small conversations put to a template, under what is known of its contract so far."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Mode
from chatfuzz.data.shapes import canonical
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import mark


class Stopped(Exception):
    """The template does not compile or runs away, so nothing more can be learnt from it."""


class Prober:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.contract: Contract = subject.contract
        self.notes: list[str] = []
        """What the probes left open."""
        self.needs_tools = False
        """The template gives no prompt without tools, so every probe has one."""
        self.schemas_crash = False
        """It crashes on any tool, so calls and results are probed without one."""

    def learn(self, table: str, **values: Any) -> None:
        self.contract = self.contract.having(table, **values)

    def write(self, outline: str, mode: Mode | None = None, **changes: Any) -> Case:
        contract = self.contract
        outline = outline.replace("tools ", "") if self.schemas_crash else outline
        outline = f"tools {outline}" if self.needs_tools and "tools" not in outline else outline
        return build.conversation(
            outline, mode, ids=contract.tools.call_id, reasoning=contract.reasoning.field, **changes
        )

    def prompt(self, case: Case) -> str | Failure:
        outcome = self.subject.prompt(canonical(case, self.contract.usual)[0])
        if isinstance(outcome, Failure) and outcome.kind in ("syntax", "runaway"):
            plainest = self.subject.prompt(build.conversation("user"))
            if isinstance(plainest, Failure):
                raise Stopped
            return replace(outcome, kind="crashed")  # Only some requests do it, so the rest can be learnt.
        return outcome

    def locate(self, case: Case, *, keep_nulls: bool = False) -> Located | Failure:
        twin = mark(canonical(case, self.contract.usual)[0], self.contract)
        outcome = (
            self.subject.reference.render_keeping_nulls(twin.case) if keep_nulls else self.prompt(twin.case)
        )
        return outcome if isinstance(outcome, Failure) else Located(twin, outcome, self.contract)

    def see(self, outline: str, mode: Mode | None = None, **changes: Any) -> Located | None:
        located = self.locate(self.write(outline, mode, **changes))
        return located if isinstance(located, Located) else None

    def refuses(self, case: Case) -> bool:
        outcome = self.locate(case)
        return isinstance(outcome, Failure) and outcome.kind == "refused"


def find(located: Located | Failure | None, kind: str, message: int | None = None) -> Anchor | None:
    anchors = located.anchors if isinstance(located, Located) else []
    return next((a for a in anchors if a.kind == kind and message in (None, a.message)), None)


def before(located: Located | None, kind: str, message: int | None = None) -> str | None:
    """The template's text just before a field, if the field is shown."""
    anchor = find(located, kind, message)
    return located.glue[located.anchors.index(anchor)] if located and anchor else None


def after(located: Located | None, kind: str, message: int | None = None) -> str | None:
    anchor = find(located, kind, message)
    return located.glue[located.anchors.index(anchor) + 1] if located and anchor else None
