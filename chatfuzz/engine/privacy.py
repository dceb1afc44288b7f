"""Keep the text and IDs of real requests out of a finding."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Sequence, Set
from functools import cache
from pathlib import Path

from chatfuzz.data.case import Case
from chatfuzz.data.features import features_of
from chatfuzz.data.results import Finding
from chatfuzz.engine.findings import Collector, Signature
from chatfuzz.engine.judge import violations
from chatfuzz.engine.synthetic import SMALL, WORD, Synthesiser
from chatfuzz.properties import base
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving import comparison
from chatfuzz.storage.regressions import Regression

_OPT_OUT = "Add --keep-text to see it."
_GLUED = 5
"""A longer word is recognised inside another."""


class Censor:
    """Show it each request before the run sees it, and have it clean each finding before anything else does.

    A finding is made again from a synthetic case, so the reference cannot say anything about the real one.
    An adapter, a parser or a project's own property can remember, so what they say is searched as well.
    """

    def __init__(self, subject: Subject, properties: Sequence[Property]) -> None:
        self._subject = subject
        self._properties = {prop.name: prop for prop in properties}
        self._synthesiser = Synthesiser(subject)
        self._seen: set[str] = set()
        paths = subject.adapter or subject.parser or subject.engines
        self._can_remember = bool(paths) or any(map(_is_own, properties))

    def see(self, case: Case) -> None:
        if self._can_remember:
            self._seen |= _words(case.key) | _words(json.dumps(case.to_dict()))

    def clean(self, finding: Finding) -> bool:
        """Rewrite a finding in place. Returns whether its synthetic case still fails."""
        subject, prop = self._subject, self._properties[finding.property]
        signature = Signature.of(prop.name, finding)
        reduced = Case.from_dict(finding.case)
        features = features_of(reduced, subject.contract.switches)
        unreduced = finding.field == "template"

        def fails(case: Case) -> bool:
            # Other features would give the fixture another id.
            return (unreduced or features_of(case, subject.contract.switches) == features) and any(
                Signature.of(prop.name, found) == signature
                for found in violations(prop, subject.render(case))
            )

        case = self._synthesiser.synthetic(reduced, fails, costly=finding.damage == "runaway")
        finding.case, finding.evidence = case.to_dict(), None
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
        if finding.path != "reference" or _is_own(prop):
            self._search(finding, case, what)
        return True

    def masked(self, message: str, known: Set[str] = frozenset()) -> str:
        """A message that may quote an adapter or a server, without the words of the requests."""
        private = self._test(known | _own_words())
        return WORD.sub(lambda word: "x" * len(word[0]) if private(word[0].casefold()) else word[0], message)

    def _search(self, finding: Finding, case: Case, what: str) -> None:
        known = _words(case.key) | _words(json.dumps(finding.case))
        known |= {word.casefold() for word in self._synthesiser.template_words}
        if isinstance(prompt := self._subject.prompt(case), str):
            known |= _words(prompt)
        private, evidence = self._test(known), finding.evidence
        sides = [side for side in (evidence.actual, evidence.expected) if side] if evidence else []
        if any(side.text is None or any(map(private, _words(side.text))) for side in sides):
            finding.evidence = None
            finding.message = (
                f"This case fails ({what}). Its prompt may hold text of a given request, and is withheld. "
                f"{_OPT_OUT}"
            )
        else:
            finding.message = self.masked(finding.message, known)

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
    folders = (Path(inspect.getfile(module)).parent for module in (base, comparison))
    return frozenset(
        _words(" ".join(p.read_text("utf-8") for folder in folders for p in folder.glob("*.py")))
    )
