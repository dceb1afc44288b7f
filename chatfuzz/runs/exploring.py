"""What a long run knows of one target across its workers, and from one night to the next."""

from __future__ import annotations

import ast
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from chatfuzz.coverage.code import Step
from chatfuzz.coverage.keeper import TEMPLATE, Holders, cases_of, improves
from chatfuzz.data.case import Case
from chatfuzz.data.errors import CaseError, StorageError
from chatfuzz.data.results import Exploration, Legs, News
from chatfuzz.data.tour import legs_of
from chatfuzz.data.versions import library_versions
from chatfuzz.loading.casefile import parse_case
from chatfuzz.loading.modules import modules_of
from chatfuzz.rendering.subject import Subject
from chatfuzz.runs.check import Job
from chatfuzz.storage.corpus import Corpus, add_to_corpus, read_corpus
from chatfuzz.storage.files import sha256
from chatfuzz.strategies.tour import vocabulary_size


@dataclass
class Gains:
    """What a round adds."""

    holders: Holders = field(default_factory=dict)
    names: dict[Step, str] = field(default_factory=dict)
    legs: list[int] = field(default_factory=list)
    """Those of the tour that it passed."""
    tried: list[int] = field(default_factory=list)
    """Those too that it sent in vain. The next run tries them again."""
    tour: Legs | None = None
    """From the first round: the tour of the target as it is now, with no leg passed."""


def tour_of(subject: Subject) -> Legs:
    """A tour holds for one template, tokenizer, set of paths and set of libraries."""
    tokenizer: Any = subject.bundle.tokenizer
    parts = [*subject.bundle.templates.values(), json.dumps(library_versions())]
    if tokenizer is not None:
        parts.append(json.dumps(sorted(tokenizer.get_vocab().items())))
        with suppress(Exception):  # It may have no backend, or one with a step that is written in Python.
            parts[-1] = tokenizer.backend_tokenizer.to_str()
    for path in subject.paths:
        modules = modules_of(path.function) if path.function else ()
        parts += [path.label, *(ast.dump(module.tree) for module in modules)]
    return Legs(subject=sha256("\0".join(parts))[:16], vocabulary=vocabulary_size(subject))


class Explored:
    """It lives in the parent. A worker inherits it at the start of its turn, and sends back `Gains`."""

    def __init__(self, job: Job, shard: int = 0, shards: int = 1) -> None:
        self.holders: Holders = {}
        self.resumed: list[Case] = []
        self.notes: list[str] = []
        self.tour: Legs | None = None
        self._job, self._shard, self._shards = job, shard, shards
        # Runs of one target through different paths reach different code, so each has its own file.
        options = " ".join(job.loading_options())
        self._name = job.label + (f"+{sha256(options)[:8]}" if options else "")
        self._stored: Corpus | None = None
        self._news: list[News] = []
        self._tried: set[int] = set()
        self._unsaved = False
        self._broken = False
        try:
            self._stored = read_corpus(job.project, self._name)
        except StorageError as error:
            self._give_up(f"Nothing was resumed, and nothing is kept for the next run. {error}")
        for request in self._stored.cases if self._stored else ():
            with suppress(CaseError):  # It was edited, or is past a limit. Another will take its place.
                self.resumed.append(parse_case(request, "").coming_from("hypothesis"))

    def legs_ahead(self) -> list[int]:
        """This shard's legs that no run has passed and this one has not tried."""
        if self.tour is None:
            return []
        mine = range(self._shard, len(legs_of(self.tour.vocabulary)), self._shards)
        behind = self._tried.union(self.tour.passed)
        return [leg for leg in mine if leg not in behind]

    def take(self, gains: Gains, seconds: float) -> None:
        """The first round's branches are no news: a short run reaches them, or an earlier one did."""
        for step, case in gains.holders.items():
            if step not in self.holders and gains.tour is None:
                self._news.append(News(seconds=round(seconds, 1), kind="branch", name=gains.names[step]))
            if improves(self.holders, step, case):
                self.holders[step], self._unsaved = case, True
        if gains.tour is not None:
            self.tour = self._continued(gains.tour)
        self._tried.update(gains.tried)
        if self.tour is not None and gains.legs:
            self.tour.passed, self._unsaved = sorted({*self.tour.passed, *gains.legs}), True

    def found(self, id: str, seconds: float) -> None:
        self._news.append(News(seconds=round(seconds, 1), kind="finding", name=id))

    def _continued(self, fresh: Legs) -> Legs:
        """A tour that is complete starts again, since a server may change under its address."""
        old = self._stored.tour if self._stored else None
        if old is None:
            return fresh
        if (old.subject, old.vocabulary) != (fresh.subject, fresh.vocabulary):
            return fresh.model_copy(update={"lap": old.lap + 1})
        if set(old.passed).issuperset(range(len(legs_of(old.vocabulary)))):
            return fresh.model_copy(update={"lap": old.lap + 1, "completed": old.completed + 1})
        return old

    def save(self) -> None:
        if self._unsaved and self.tour is not None and not self._broken:
            corpus = Corpus(tour=self.tour, cases=[case.to_dict() for case in cases_of(self.holders)])
            before = (
                [Case.from_dict({"messages": [], **c}).key for c in self._stored.cases]
                if self._stored
                else []
            )
            try:
                add_to_corpus(self._job.project, self._name, corpus, set(before))
            except StorageError as error:
                self._give_up(f"Nothing is kept for the next run. {error}")
            self._stored, self._unsaved = corpus, False

    def _give_up(self, note: str) -> None:
        self.notes.append(note)
        self._broken = True

    def result(self, seconds: float) -> Exploration | None:
        if self.tour is None:
            return None
        return Exploration(
            seconds=round(seconds, 1),
            kept=len(cases_of(self.holders)),
            resumed=len(self.resumed),
            code_branches=sum(step[0] != TEMPLATE for step in self.holders),
            tour=self.tour,
            news=self._news,
        )
