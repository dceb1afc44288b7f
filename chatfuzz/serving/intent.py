"""What a gateway means to do: the request that it means to send, and what it promises of the prompt."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from chatfuzz import expected
from chatfuzz.compare.texts import MARKER
from chatfuzz.contracts.serving import AdapterTable
from chatfuzz.data.case import Case, Json
from chatfuzz.data.errors import CaseError, LibraryError, Refusal, ServingError
from chatfuzz.data.promises import Promises
from chatfuzz.loading.request import parse_case
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.serving.functions import Expected
from chatfuzz.serving.messages import describe
from chatfuzz.serving.samples import PLAINEST


class NoRequest(NamedTuple):
    why: str
    deliberate: bool = False
    """The gateway means to refuse the request. Otherwise `expected` is at fault."""


class Intent:
    """With no function, the gateway means to send each request as it came."""

    def __init__(
        self,
        subject: Subject,
        function: Callable[..., Any] | None = None,
        label: str | None = None,
        table: AdapterTable | None = None,
    ) -> None:
        table, label = table or AdapterTable(), label or "expected"
        self._subject = subject
        self._expected = None if function is None else Expected(label, function, table.timeout)
        self._last: tuple[str, Case | NoRequest] | None = None
        part = function if isinstance(function, expected.Part) else None
        self.functions = list(part.steps) if part else [function] if function else []
        """The code behind it, from whose constants cases are made."""
        self.promises = table.promises | (part.promises if part else Promises())
        if self.promises.max_tokens and subject.bundle.tokenizer is None:
            raise ServingError("A token budget is declared, so a tokenizer is needed. Give --tokenizer.")
        if isinstance(plainest := self.meant(PLAINEST), NoRequest):
            raise ServingError(f"{label} fails on the plainest request: {plainest.why}")

    def meant(self, case: Case) -> Case | NoRequest:
        """The same object if nothing changes."""
        if self._expected is None:
            return case
        if self._last is None or self._last[0] != case.key:
            self._last = case.key, self._ask(self._expected, case)
        meant = self._last[1]
        return case if isinstance(meant, Case) and meant.key == case.key else meant

    def _ask(self, function: Expected, case: Case) -> Case | NoRequest:
        token = expected.model.set(self)
        try:
            request = function(case)
        except (ServingError, LibraryError):
            raise
        except (expected.Refused, Refusal) as refusal:
            return NoRequest(str(refusal), deliberate=True)
        except (Exception, SystemExit) as error:
            return NoRequest(f"it raises {describe(error)}")
        finally:
            expected.model.reset(token)
        if not isinstance(request, dict):
            return NoRequest(f"it returns {'None' if request is None else 'no dict'}. Return the request.")
        try:
            # A copy, since the function may keep and change what it has returned.
            return Case.from_dict(parse_case(request, "in what it returns").to_dict())
        except CaseError as error:
            return NoRequest(str(error))

    def close(self) -> None:
        if self._expected is not None:
            self._expected.close()

    def count(self, request: dict[str, Json]) -> int:
        """The length of the reference's prompt; 0 if it gives none."""
        subject = self._subject
        if subject.bundle.tokenizer is None:
            raise ServingError("A window of tokens needs a tokenizer. Give --tokenizer.")
        rendering = subject.render(Case.from_dict(request))
        text = rendering.outcome if isinstance(rendering.outcome, str) else rendering.canonical.outcome
        return len(subject.reference.encode(text)) if isinstance(text, str) else 0

    @cached_property
    def own_markers(self) -> list[str]:
        """The control tokens with which this format opens and closes turns, and its BOS and EOS."""
        subject = self._subject
        turns = (turn for role, turn in turns_of(subject.contract).items() if role != "tool")
        written = " ".join(marker for turn in turns for marker in (*closers_of(turn), turn.open))
        if subject.bundle.tokenizer is None:
            found = MARKER.findall(written)
        else:
            named = [subject.bundle.special_tokens.get(name) for name in ("bos_token", "eos_token")]
            source = "".join(subject.bundle.templates.values())
            found = [token for token in subject.reference.control_tokens.values() if token in written]
            found += [token for token in self._special if token in named or token in source]
        return [token for token in dict.fromkeys(found) if token not in subject.contract.signs]

    @cached_property
    def markers(self) -> list[str]:
        """Those, and every other special token."""
        signs = self._subject.contract.signs
        return [token for token in dict.fromkeys([*self.own_markers, *self._special]) if token not in signs]

    @cached_property
    def _special(self) -> list[str]:
        tokenizer = self._subject.bundle.tokenizer
        added = () if tokenizer is None else tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special and token.content.strip()]
