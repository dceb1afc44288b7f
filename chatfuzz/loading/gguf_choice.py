"""Which of a model's GGUF files holds its tokenizer."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.gguf_header import ARCHITECTURE, PART, PARTS, Header

_PART = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$", re.IGNORECASE)
_NO_MODEL = re.compile(r"mmproj|imatrix", re.IGNORECASE)


def models_among(names: Iterable[str]) -> list[str]:
    """Without projectors, and with one part of each split file. Those at the top come first."""
    files = [name for name in names if name.lower().endswith(".gguf") and not _NO_MODEL.search(name)]
    firsts = {_PART.sub("", name): name for name in sorted(files, reverse=True)}
    return sorted(firsts.values(), key=lambda name: (len(PurePosixPath(name).parts), name))


def choice_note(models: list[str]) -> tuple[str, ...]:
    note = f"Of {len(models)} GGUF models, only {models[0]} was read. To check another, give its path."
    return (note,) if len(models) > 1 else ()


def unread_note(names: Iterable[str]) -> tuple[str, ...]:
    note = "The GGUF files beside the tokenizer's own files were not read. To check one, give its path."
    return (note,) if models_among(names) else ()


def first_part(path: Path, header: Header) -> Path:
    """The file itself, unless it is a later part of a split one: only the first has the metadata."""
    if header.general.get(ARCHITECTURE) == b"clip":
        raise SourceError(f"{path}: is a projector for media, with no tokenizer. Give the model's own file.")
    number = header.general.get(PART)
    if not isinstance(number, int) or not number:
        return path
    first = path.with_name(_PART.sub(r"-00001\1", path.name))
    if first == path or not first.is_file():
        raise SourceError(
            f"{path}: is part {number + 1} of {header.general.get(PARTS)} of a split file, and only the "
            f"first has the metadata. Give {'that part' if first == path else first.name}."
        )
    return first
