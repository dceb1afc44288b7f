"""Read the rows of a `--case` file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chatfuzz.data.case import Case
from chatfuzz.data.errors import CaseError
from chatfuzz.data.migrations import newest
from chatfuzz.loading.documents import Entry, entries
from chatfuzz.loading.request import parse_case, parse_request
from chatfuzz.loading.row_formats import as_request

__all__ = ["Row", "holds_nothing", "parse_case", "read_cases", "row_of"]

ENDS_IN_ANSWER = (
    "end in an answer and set no mode, so they were read as finished transcripts, with no further assistant "
    'header. For anything else, set "continue_final_message" or "add_generation_prompt" in the row'
)
ENDS_IN_PROMPT = (
    "do not end in an answer and set no mode. As most rows are transcripts, they were read as transcripts "
    'too. To ask for an answer, set "add_generation_prompt" in the row'
)
PLAIN_TEXT = (
    "have a prompt that is a string, which was read as a user's message. A trainer may instead join it to "
    "the completion with no template at all, and the model is then not trained on what it is served"
)


class Row(NamedTuple):
    case: Case
    doubt: str | None = None
    """How it was read, where it could mean something else. The words follow a subject such as "3 rows"."""


def read_cases(path: Path | str) -> Iterator[Case]:
    """The cases of a file, one at a time. A fault is raised when it is reached."""
    found = False
    for entry in entries(Path(path)):
        found = True
        yield row_of(entry).case
    if not found:
        raise holds_nothing(path)


def holds_nothing(path: Path | str) -> CaseError:
    return CaseError(f'{path}: holds no request. Write one as {{"messages": [...]}}.')


def row_of(entry: Entry, *, training: bool = False) -> Row:
    """In a file for `training`, a row that sets no mode is a transcript however it ends. Raises CaseError."""
    if entry.error:
        raise CaseError(entry.error)
    value = entry.value
    version = value.get("format") if isinstance(value, dict) and "case" in value else None
    if isinstance(version, int) and version > newest("regression"):
        raise CaseError(f"{entry.where}: was written in a newer format ({version}). Upgrade chatfuzz.")
    value, layout = as_request(value, entry.where)
    request = parse_request(value, entry.where)
    case, doubt = Case.from_dict(request), PLAIN_TEXT if layout == "plain text" else None
    if request["add_generation_prompt"] is not None or case.continue_final_message:
        return Row(case, doubt)
    if layout == "request":
        doubt = ENDS_IN_ANSWER if case.messages[-1]["role"] == "assistant" else ENDS_IN_PROMPT
        if doubt is ENDS_IN_PROMPT and not training:
            return Row(case)
    return Row(replace(case, add_generation_prompt=False), doubt)
