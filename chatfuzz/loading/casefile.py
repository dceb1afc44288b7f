"""Read the requests of a `--case` file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from chatfuzz.data.case import Case
from chatfuzz.data.errors import CaseError
from chatfuzz.data.migrations import newest
from chatfuzz.loading.request import MAX_DEPTH, parse_case

__all__ = ["parse_case", "read_cases"]

MAX_DOCUMENT_CHARACTERS = 16_000_000
"""For one JSON document. A JSON Lines file may hold any number of them."""

_decode = json.JSONDecoder().raw_decode
# A byte order mark turns up between documents when files are joined.
_GAP = re.compile(r"[\s\ufeff]*")
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def read_cases(path: Path | str) -> Iterator[Case]:
    """The cases of a JSON or JSON Lines file, one at a time. A fault is raised when it is reached."""
    found = False
    try:
        # Bad bytes are let through here, to be refused with their line.
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for line, document in _documents(file, str(path)):
                for case in _cases_in(document, f"{path}, line {line}"):
                    found = True
                    yield case
    except OSError as error:
        raise CaseError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if not found:
        raise CaseError(f'{path}: holds no request. Write one as {{"messages": [...]}}.')


def _cases_in(document: Any, where: str) -> Iterator[Case]:
    first = document[0] if isinstance(document, list) and document else None
    if isinstance(first, list) or (isinstance(first, dict) and first.keys() & {"messages", "case", "body"}):
        for index, entry in enumerate(document):
            yield _case(entry, f"{where}, request {index + 1}")
    else:
        yield _case(document, where)


def _case(entry: Any, where: str) -> Case:
    version = entry.get("format") if isinstance(entry, dict) and "case" in entry else None
    if isinstance(version, int) and version > newest("regression"):
        raise CaseError(f"{where}: was written in a newer format ({version}). Upgrade chatfuzz.")
    return parse_case(entry, where)


def _documents(file: TextIO, name: str) -> Iterator[tuple[int, Any]]:
    """The file is JSON Lines if its first line is a whole document. Otherwise it is read at once."""
    line, by_line = 0, False
    while text := file.readline(MAX_DOCUMENT_CHARACTERS + 1):
        line += 1
        if _GAP.fullmatch(text):
            continue
        if not by_line and _runs_on(text):
            text += file.read(MAX_DOCUMENT_CHARACTERS + 1)
        by_line = True
        yield from _split(text, name, line)


def _runs_on(line: str) -> bool:
    try:
        _decode(line, _skip(line, 0))
    except json.JSONDecodeError as error:
        return error.pos >= len(line.rstrip())
    except (ValueError, RecursionError):
        pass
    return False


def _split(text: str, name: str, line: int) -> Iterator[tuple[int, Any]]:
    """The documents of a text that starts at `line`. `jq` writes several in a row, each over many lines."""
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise CaseError(
            f"{name}, line {line}: the JSON document is past the limit of {MAX_DOCUMENT_CHARACTERS:,} "
            "characters. Write one complete request on each line."
        )
    if bad := _UNDECODED.search(text):
        line += text.count("\n", 0, bad.start())
        raise CaseError(f"{name}, line {line}: is not UTF-8 text. Save the file as UTF-8.")
    text = text.rstrip("\n")
    end = counted = 0
    while (start := _skip(text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            document, end = _decode(text, start)
        except json.JSONDecodeError as error:
            line += text.count("\n", start, error.pos)
            raise CaseError(
                f"{name}, line {line}, column {error.colno}: broken JSON ({error.msg.removesuffix(' at')}). "
                "Mend it; JSON has no comments, code fences, single quotes or trailing commas."
            ) from None
        except RecursionError:
            raise CaseError(
                f"{name}, line {line}: is nested past the limit of {MAX_DEPTH} levels. Flatten it."
            ) from None
        except ValueError:
            raise CaseError(
                f"{name}, line {line}: holds a number too long to read. Make it a string."
            ) from None
        yield line, document


def _skip(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start
