"""Faults that gateways make, each as an adapter that is otherwise faithful to the reference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from chatfuzz.data.case import Case
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.subject import Subject

Prompt = str | list[int] | Failure
Build = Callable[[Subject, Case, str], Prompt]
"""From the reference's text to the adapter's prompt."""


@dataclass(frozen=True)
class AdapterFault:
    name: str
    build: Build
    held_out: bool = False

    @property
    def about(self) -> str:
        return self.build.__doc__ or ""


class FaultyAdapter(Adapter):
    """Answers with IDs where there is a tokenizer, and else with text."""

    def __init__(self, subject: Subject, fault: AdapterFault) -> None:
        self.label = fault.name
        self.text_only = subject.bundle.tokenizer is None
        self._subject = subject
        self._fault = fault

    def serve(self, case: Case) -> Outcome:
        prompt: Prompt = self._subject.prompt(case)
        if isinstance(prompt, str):
            prompt = self._fault.build(self._subject, case, prompt)
        if isinstance(prompt, Failure):
            return Outcome(refusal=prompt.message)
        if isinstance(prompt, list):
            return Outcome(ids=prompt)
        return Outcome(text=prompt) if self.text_only else Outcome(ids=self._subject.reference.encode(prompt))


def special_tokens_again(subject: Subject, case: Case, text: str) -> Prompt:
    """The rendered text is encoded with special tokens added."""
    if subject.bundle.tokenizer is not None:
        return subject.reference.encode(text, add_special_tokens=True)
    return subject.bundle.special_tokens.get("bos_token", "") + text


def wrong_role_prefix(subject: Subject, case: Case, text: str) -> Prompt:
    """A user's turn is opened where the assistant's should be."""
    user = subject.contract.turns.user
    closed = subject.prompt(case.in_mode("closed"))
    return closed + user.open if case.mode == "answer" and user and isinstance(closed, str) else text


def closed_prefill(subject: Subject, case: Case, text: str) -> Prompt:
    """A prefill is rendered as a finished turn."""
    return subject.prompt(case.in_mode("closed")) if case.mode == "prefill" else text


def eos_appended(subject: Subject, case: Case, text: str) -> Prompt:
    """EOS is added after the prompt."""
    return text + subject.bundle.special_tokens.get("eos_token", "")


def prefill_answered(subject: Subject, case: Case, text: str) -> Prompt:
    """A new answer is opened after a prefill."""
    return subject.prompt(case.in_mode("answer")) if case.mode == "prefill" else text


FAULTS = (
    *(AdapterFault(f.__name__, f) for f in (special_tokens_again, wrong_role_prefix, closed_prefill)),
    *(AdapterFault(f.__name__, f, held_out=True) for f in (eos_appended, prefill_answered)),
)
