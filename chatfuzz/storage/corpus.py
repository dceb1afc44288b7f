"""What a long run leaves for the next: the cases that it kept, and how far its tour has got."""

from __future__ import annotations

from collections.abc import Iterable, Set
from pathlib import Path
from typing import Any, ClassVar

from chatfuzz.data.case import Case
from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Legs
from chatfuzz.storage import files
from chatfuzz.storage.merging import merge_legs
from chatfuzz.storage.project import Project

MOST_CASES = 1000
_MOST_CHARACTERS = 4_000_000


class Corpus(files.Stored):
    """Branches are not stored. A run finds out what each case reaches now, so the code may change."""

    kind_of_file: ClassVar[str] = "corpus"
    tour: Legs
    cases: list[dict[str, Any]]


def corpus_folder(project: Project) -> Path:
    return project.root / files.STATE / "corpus"


def read_corpus(project: Project, name: str) -> Corpus | None:
    path = corpus_folder(project) / f"{name}.json"
    return files.read_model(path, Corpus) if path.exists() else None


def add_to_corpus(project: Project, name: str, new: Corpus, dropped: Set[str] = frozenset()) -> None:
    """What another run has stored meanwhile stays, but for the cases whose keys are `dropped`."""
    with files.exclusive(project.root):
        old = read_corpus(project, name) or new
        cases = {key: case for case in old.cases if (key := _key(case)) not in dropped}
        cases |= {_key(case): case for case in new.cases}
        kept, room = [], _MOST_CHARACTERS
        for key in sorted(cases, key=lambda key: (len(key), key))[:MOST_CASES]:
            if (room := room - len(key)) > 0:
                kept.append(cases[key])
        whole = Corpus(tour=merge_legs(old.tour, new.tour), cases=kept)
        files.write_bytes(
            corpus_folder(project) / f"{name}.json", files.dumps(whole.model_dump(), None).encode()
        )


def import_corpora(project: Project, folders: Iterable[Path]) -> int:
    """Add the corpus files that lie in these folders, at any depth. Returns how many there were."""
    found: list[tuple[str, Corpus]] = []
    for folder in folders:
        paths = files.listing(folder, "**/*.json")
        if not paths:
            raise StorageError(f"{folder}: holds no corpus. Name a copy of a run's {files.STATE}/corpus.")
        found += [(path.stem, files.read_model(path, Corpus)) for path in paths]
    for name, corpus in found:
        add_to_corpus(project, name, corpus)
    return len(found)


def _key(request: dict[str, Any]) -> str:
    return Case.from_dict({"messages": [], **request}).key
