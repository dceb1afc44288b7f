"""Read a `--like` file: requests as `--case` takes them, or tools."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, function_of
from chatfuzz.data.errors import CaseError
from chatfuzz.data.features import features_of
from chatfuzz.loading.casefile import parse_case, row_of
from chatfuzz.loading.documents import entries
from chatfuzz.loading.workers import tell

MOST_REQUESTS = 400
_MOST_CHARACTERS = 8_000_000
_MOST_TOOLS = 2000
_SHAPES = 1 << 16
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
"""As OpenAI, Anthropic and MCP name it."""
_REQUEST_KEYS = frozenset({"messages", "conversations", "case", "body", "extra_body", "role", "from"})


@dataclass
class Samples:
    requests: list[Case] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    """Those that stand by themselves, outside any request."""
    total: int = 0
    """The requests in the file. Of a long log, `requests` has the most varied."""


def read_samples(path: Path) -> Samples:
    """Raises CaseError if anything in the file is malformed. No message quotes it."""
    if path.exists() and not path.is_file():
        raise CaseError(f"{path}: is not a regular file, and each target reads it anew. Name a file.")
    samples, shapes, size = Samples(), Counter[int](), 0
    ranked: dict[tuple[int, int], Case] = {}
    for entry in _entries(path):
        tell(lambda: f"reading {path.name}")
        if not isinstance(entry, Case):
            samples.tools.append(entry)
            if len(samples.tools) > _MOST_TOOLS:
                raise CaseError(f"{path}: is past the limit of {_MOST_TOOLS:,} tools. Leave some out.")
            continue
        samples.total += 1
        # The first request of each shape comes before the second of any.
        names = [function_of(tool).get("name") for tool in entry.tools or ()]
        shape = _checksum(repr((sorted(features_of(entry, ())), names))) % _SHAPES
        shapes[shape] += 1
        ranked[shapes[shape], _checksum(entry.key)] = entry
        size += len(entry.key)
        if len(ranked) > 2 * MOST_REQUESTS or size > 2 * _MOST_CHARACTERS:
            ranked, size = _best(ranked)
    samples.requests = list(_best(ranked)[0].values())
    if not (samples.requests or samples.tools):
        raise CaseError(
            f'{path}: holds no request and no tool. Write {{"messages": [...]}}, or a list of tools.'
        )
    return samples


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _best(ranked: dict[tuple[int, int], Case]) -> tuple[dict[tuple[int, int], Case], int]:
    best, size = {}, 0
    for rank in sorted(ranked)[:MOST_REQUESTS]:
        if size < _MOST_CHARACTERS:
            best[rank] = ranked[rank]
            size += len(ranked[rank].key)
    return best, size


def _entries(path: Path) -> Iterator[Case | Json]:
    for entry in entries(path):
        tools = None if entry.error else _tools_in(entry.value)
        if tools is None:
            yield row_of(entry).case
        else:
            yield from (_tool(tool, f"{entry.where}, tool {n}") for n, tool in enumerate(tools, 1))


def _tools_in(document: Json) -> list[Json] | None:
    """None for what is, or is meant as, a request."""
    if isinstance(document, list):
        return document if not document or _is_tool(document[0]) else None
    if not isinstance(document, dict) or document.keys() & _REQUEST_KEYS:
        return None
    if _is_tool(document):
        return [document]
    # An MCP server answers `tools/list` with {"result": {"tools": [...]}}.
    inner = document.get("tools", document.get("result"))
    return None if inner is None or document.keys() & {"input", "contents", "prompt"} else _tools_in(inner)


def _is_tool(entry: Json) -> bool:
    return (
        isinstance(entry, dict)
        and not entry.keys() & _REQUEST_KEYS
        and bool(entry.keys() & {"function", "name"})
    )


def _tool(entry: Json, where: str) -> Json:
    """In OpenAI's form, which templates are written for."""
    if not _is_tool(entry):
        raise CaseError(f'{where}: has no "function" and no "name". Give each tool as an object with a name.')
    if "function" not in entry:
        function = {key: entry[key] for key in ("name", "description", "strict") if key in entry}
        if key := next((key for key in _SCHEMA_KEYS if key in entry), None):
            function["parameters"] = entry[key]
        entry = {"type": "function", "function": function}
    parse_case({"messages": [build.message("user", "")], "tools": [entry]}, where)
    return entry
