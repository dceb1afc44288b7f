"""Keep the text and IDs of real requests out of all that a run gives back."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Iterable, Set
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from chatfuzz.data.case import Case
from chatfuzz.data.errors import ChatfuzzError, ServingError
from chatfuzz.data.features import features_of
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.findings import Collector
from chatfuzz.engine.ids import Signature, alike
from chatfuzz.engine.target import Target
from chatfuzz.loading.reference import Failure
from chatfuzz.properties import base
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.properties.rendering import stops_the_run
from chatfuzz.reduce.anonymise import SMALL, WORD, Synthesiser
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage.regressions import Regression

_OPT_OUT = "Add --keep-text to see it."
Result = TypeVar("Result", bound=TargetResult)

_GLUED = 5
"""A longer word is recognised inside another."""


class Censor:
    """It sees each request before anything else does, and every result passes through `shielded`.

    A finding is made again from a synthetic case, so the reference cannot say anything about the real one.
    An adapter, a parser or a project's own property can remember, so what they say is searched as well.
    """

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._public: set[str] = set()
        self._can_remember = False

    def watch(self, target: Target, properties: Iterable[Property]) -> None:
        """Call before the target gets a request."""
        subject = target.subject
        self._can_remember |= bool(subject.paths) or any(map(_is_own, properties))
        labels = (path.label for path in subject.paths)
        self._public |= _words(
            " ".join([target.source, *target.notes, *labels, *Synthesiser(subject).template_words])
        )

    def see(self, case: Case) -> None:
        if self._can_remember:
            self._seen |= _words(case.key) | _words(json.dumps(case.to_dict()))

    def shielded(self, work: Callable[[], Result], failure: Callable[[str], Result]) -> Result:
        """The result of the work, or of its failure, with nothing of a request in any of its messages."""
        try:
            result = work()
        except ChatfuzzError as error:
            said = error.said if isinstance(error, ServingError) else ""
            result = failure(
                str(error).replace(said, "its words are withheld; --keep-text shows them")
                if said
                else str(error)
            )
        self._mask(result, self._public | _own_words())
        return result

    def _mask(self, model: BaseModel, known: Set[str]) -> None:
        if isinstance(model, Finding):
            known = (
                known | _words(json.dumps(model.case)) | _words(json.dumps(model.case, ensure_ascii=False))
            )
            known |= _words(
                f"{model.evidence.actual.text} {model.evidence.expected and model.evidence.expected.text}"
                if model.evidence
                else ""
            )
        for name, value in model:
            if name in ("error", "message") and value:
                setattr(model, name, self._masked(value, known))
            elif isinstance(value, list):
                for item in value:
                    if isinstance(item, BaseModel):
                        self._mask(item, known)

    def clean(self, finding: Finding, subject: Subject, prop: Property) -> bool:
        """Rewrite a finding in place, before it is saved. Returns whether its synthetic case still fails."""
        signature = Signature.of(prop.name, finding)
        reduced = Case.from_dict(finding.case)
        features = features_of(reduced, subject.contract.switches)
        unreduced = stops_the_run(finding, subject) is not None

        def fails(case: Case) -> bool:
            # Other features would give the fixture another id.
            return (unreduced or features_of(case, subject.contract.switches) == features) and bool(
                alike(prop, signature, subject.render(case))
            )

        case = Synthesiser(subject).synthetic(reduced, fails, costly=finding.damage == "runaway")
        finding.case, finding.evidence = case.to_dict(), None
        finding.covers = []
        what = f"{finding.field}: {finding.damage.replace('_', ' ')}"
        again = Collector(subject, (), lambda _: None)
        if not again.replay(prop, Regression.of(finding, "", "open", "")):
            finding.message = (
                f"A given request fails ({what}), but only with its own text, which is withheld. "
                f"This synthetic case has its shape and does not fail. {_OPT_OUT}"
            )
            return False

        shown = again.findings[finding.id]
        finding.message, finding.evidence = shown.message, shown.evidence
        finding.covers = sorted(again.extent_of(prop, finding))
        self.screen(finding, subject, prop)
        return True

    def screen(self, finding: Finding, subject: Subject, prop: Property) -> None:
        """For a finding whose case holds nothing of a request: withhold what a path may have remembered."""
        if finding.path != "reference" or _is_own(prop):
            what = f"{finding.field}: {finding.damage.replace('_', ' ')}"
            self._search(finding, subject.prompt(Case.from_dict(finding.case)), what)
            self._mask(finding, self._public | _own_words())

    def _masked(self, message: str, known: Set[str]) -> str:
        if not self._seen:
            return message
        private = self._test(known)
        return WORD.sub(lambda word: "x" * len(word[0]) if private(word[0].casefold()) else word[0], message)

    def _search(self, finding: Finding, prompt: str | Failure, what: str) -> None:
        known = self._public | _words(json.dumps(finding.case)) | _words(Case.from_dict(finding.case).key)
        known |= _words(prompt if isinstance(prompt, str) else "")
        private, evidence = self._test(known), finding.evidence
        sides = [side for side in (evidence.actual, evidence.expected) if side] if evidence else []
        if any(side.text is None or any(map(private, _words(side.text))) for side in sides):
            finding.evidence = None
            finding.message = (
                f"This case fails ({what}). Its prompt may hold text of a given request, and is withheld. "
                f"{_OPT_OUT}"
            )

    def _test(self, known: Set[str]) -> Callable[[str], bool]:
        """Tells whether a word, unless it is `known` from elsewhere, may come from a request."""
        seen = " ".join(self._seen)
        long = [word for word in self._seen - known if len(word) > _GLUED]

        def private(word: str) -> bool:
            if word in known:
                return False
            if word.isascii() and word.isdigit():
                return len(word) >= len(str(SMALL)) and word in self._seen
            # Text that was cut, or glued to other text, is no longer a whole word.
            return word in seen or any(other in word for other in long)

        return private


def _is_own(prop: Property) -> bool:
    return prop not in built_in()


def _words(text: str) -> set[str]:
    """With a word's spelling after an escape too: in JSON text, a line break makes `nword` of it."""
    text = text.casefold()
    return {*WORD.findall(text), *WORD.findall(re.sub(r"\\[nrtbf]", " ", text))}


@cache
def _own_words() -> frozenset[str]:
    """The words that chatfuzz's own messages can be made of."""
    root = Path(__file__).parents[1]
    folders = (
        Path(inspect.getfile(base)).parent,
        *(root / name for name in ("compare", "data", "serving", "runs")),
    )
    return frozenset(
        _words(" ".join(p.read_text("utf-8") for folder in folders for p in folder.rglob("*.py")))
    )
