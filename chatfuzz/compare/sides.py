"""One way from a case to a prompt: a template under some transformers, or an adapter."""

from __future__ import annotations

from chatfuzz.data.case import Case
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.loading.reference import Reference
from chatfuzz.rendering.subject import Subject


class Side:
    def __init__(
        self, subject: Subject, adapter: Adapter | None = None, other: Reference | None = None
    ) -> None:
        """`other` renders the subject's template in another environment."""
        self.subject = subject
        self.bundle = subject.bundle
        self.adapter = adapter
        self.other = other
        self.reference = other or subject.reference

    def answer(self, case: Case) -> Outcome:
        if self.adapter is not None:
            return self.adapter.serve(case)
        text = self.other.render(case) if self.other else self.subject.prompt(case)
        if isinstance(text, str):
            return Outcome(text=text)
        return Outcome(refusal=f"{text.error}: {text.message}", kind=text.kind, line=text.line)

    def encode(self, text: str) -> list[int] | None:
        return None if self.adapter or self.bundle.tokenizer is None else self.reference.encode(text)

    @property
    def omits_bos(self) -> bool:
        return self.adapter is not None and self.adapter.text_only and self.adapter.omits_bos
