"""The entries of a JSON, JSON Lines or Parquet file, one at a time. A broken one does not stop the others."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from chatfuzz.data.errors import CaseError
from chatfuzz.loading.parquet import is_parquet, parquet_rows
from chatfuzz.loading.request import MAX_DEPTH
from chatfuzz.loading.row_formats import ROW_KEYS

MAX_DOCUMENT_CHARACTERS = 16_000_000
"""For one entry. A file may hold any number of them."""
_CHUNK = 1 << 16

_decode = json.JSONDecoder().raw_decode
# A byte order mark turns up between documents when files are joined.
_GAP = re.compile(r"[\s\ufeff]*")
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_ROW_KEY = re.compile(f'"({"|".join(sorted(ROW_KEYS))})"\\s*:')
_ADVICE = "Mend it; JSON has no comments, code fences, single quotes or trailing commas."


class Entry(NamedTuple):
    where: str
    value: Any = None
    error: str | None = None
    """Why it cannot be read. It starts with the place, and quotes nothing."""
    share: float = 0.0
    """How much of the file has been read."""


def entries(path: Path) -> Iterator[Entry]:
    """A list of rows gives its members, however long it is. Raises CaseError if the file cannot be opened."""
    try:
        if is_parquet(path):
            yield from (Entry(*row) for row in parquet_rows(path))
            return
        # Bad bytes are let through here, to be refused with their line.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from _Reader(file, str(path)).entries()
    except OSError as error:
        raise CaseError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


class _Broken(Exception):
    def __init__(self, what: str, line: int, column: int | None = None) -> None:
        self.what, self.line, self.column = what, line, column


class _Reader:
    def __init__(self, file: TextIO, name: str) -> None:
        self.file, self.name = file, name
        self.size = os.fstat(file.fileno()).st_size
        self.text, self.at = "", 0
        self.line, self.column = 1, 0
        """Of `at`."""
        self.share = 0.0
        self.suspect = False
        """Bytes have been met that are no UTF-8."""

    def entries(self) -> Iterator[Entry]:
        while first := self.next_character():
            if first == "[" and self.holds_rows():
                yield from self.members()
            else:
                yield self.entry(f"{self.name}, line {self.line}", ends="")

    def members(self) -> Iterator[Entry]:
        self.move(self.at + 1)
        number, apart = 0, True
        while (first := self.next_character()) != "]":
            number += 1
            where = f"{self.name}, line {self.line}, request {number}"
            if not first:
                yield Entry(where, error=f"{where}: the file ends inside its list. It was cut short.")
                return
            entry = self.entry(where, ends="]")
            if entry.error and not self.next_character():
                yield entry._replace(error=f"{entry.error} Nothing after it could be read.")
                return
            yield entry if apart else Entry(where, error=f"{where}: broken JSON (no comma before it).")
            apart = bool(entry.error)
            if self.next_character() == ",":
                self.move(self.at + 1)
                apart = True
        self.move(self.at + 1)

    def holds_rows(self) -> bool:
        """A list may also be the messages of one request, or tools."""
        start = self.after_gap(self.at + 1)
        try:
            first = self.value(start - self.at)[0]
        except _Broken:
            return _ROW_KEY.search(self.text, self.at, self.at + 1000) is not None
        return isinstance(first, list) or (isinstance(first, dict) and not ROW_KEYS.isdisjoint(first))

    def entry(self, where: str, ends: str) -> Entry:
        try:
            value, end = self.value(0)
        except _Broken as broken:
            return Entry(where, error=self.pass_over(broken, ends), share=self.share)
        bad = self.undecoded(end)
        self.move(end)
        return Entry(where, value, self.said(bad) if bad else None, self.share)

    def value(self, offset: int) -> tuple[Any, int]:
        """The value that starts so far after `at`, and its end."""
        while True:
            try:
                return _decode(self.text, self.at + offset)
            except json.JSONDecodeError as error:
                place = min(error.pos, len(self.text.rstrip()))
                short = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 12
                if short and len(self.text) - self.at > MAX_DOCUMENT_CHARACTERS:
                    what = f"the JSON document is past the limit of {MAX_DOCUMENT_CHARACTERS:,} characters"
                    raise _Broken(f"{what}. Write one complete request on each line.", self.line) from None
                if short and self.more():
                    continue
                what = f"broken JSON ({error.msg.removesuffix(' at')}). {_ADVICE}"
                raise self.undecoded(place + 1) or _Broken(what, *self.position(place)) from None
            except RecursionError:
                what = f"is nested past the limit of {MAX_DEPTH} levels. Flatten it."
                raise _Broken(what, self.line) from None
            except ValueError:
                raise _Broken("holds a number too long to read. Make it a string.", self.line) from None

    def pass_over(self, broken: _Broken, ends: str) -> str:
        """Go on at the next line that is indented no further than the broken entry, and ends nothing."""
        line, indent = self.line, self.column
        first_end = self.to_line_end()
        while (first := self.next_character()) and not (
            (self.column <= indent and first not in "]}") or (self.column < max(indent, 1) and first == ends)
        ):
            self.to_line_end()
        if first and broken.line >= self.line:
            broken = _Broken("broken JSON (it is cut short). Mend it.", line, first_end)
        return self.said(broken)

    def said(self, broken: _Broken) -> str:
        column = "" if broken.column is None else f", column {broken.column + 1}"
        return f"{self.name}, line {broken.line}{column}: {broken.what}"

    def undecoded(self, end: int) -> _Broken | None:
        bad = _UNDECODED.search(self.text, self.at, end) if self.suspect else None
        return (
            _Broken("is not UTF-8 text. Save the file as UTF-8.", self.position(bad.start())[0])
            if bad
            else None
        )

    def next_character(self) -> str:
        """Move on to what is no white space. At the end of the file there is nothing."""
        while True:
            self.move(self.after_gap(self.at))
            if len(self.text) - self.at > _CHUNK // 2 or not self.more():
                return self.text[self.at : self.at + 1]

    def to_line_end(self) -> int:
        while (end := self.text.find("\n", self.at)) < 0:
            self.move(len(self.text))
            if not self.more():
                return self.column
        self.move(end)
        return self.column

    def after_gap(self, start: int) -> int:
        gap = _GAP.match(self.text, start)
        return gap.end() if gap else start

    def position(self, place: int) -> tuple[int, int]:
        start = self.text.rfind("\n", self.at, place)
        if start < 0:
            return self.line, self.column + place - self.at
        return self.line + self.text.count("\n", self.at, place), place - start - 1

    def move(self, place: int) -> None:
        self.line, self.column = self.position(place)
        self.at = place

    def more(self) -> bool:
        chunk = self.file.read(max(_CHUNK, len(self.text) - self.at))
        if chunk:
            self.text, self.at = self.text[self.at :] + chunk, 0
            self.suspect = self.suspect or _UNDECODED.search(chunk) is not None
            self.share = self.file.buffer.tell() / self.size if self.size and self.file.seekable() else 0.0
        return bool(chunk)
