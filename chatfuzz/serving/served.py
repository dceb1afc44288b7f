"""The prompt that an adapter has really built for a case."""

from __future__ import annotations

from functools import cached_property

from chatfuzz.data.case import Case
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.serving.parity import Parity


class Served:
    """`rendering.served`. Raises NotApplicable if there is no adapter, or it gives no prompt for the case."""

    def __init__(self, rendering: Rendering) -> None:
        self._subject = subject = rendering.subject
        if subject.adapter is None:
            raise NotApplicable("there is no adapter")
        self.parity = Parity.of(subject.adapter, subject)
        self.verdict = self.parity.verdict(rendering)
        self.reply = self.verdict.reply
        if self.reply.refusal is not None:
            raise NotApplicable("the adapter refuses the case")

    @cached_property
    def text(self) -> str:
        """The adapter's text, or what its IDs decode to."""
        return self.parity.comparison.read(self.reply)

    @cached_property
    def ids(self) -> list[int]:
        """The adapter's IDs, or those of its text."""
        if self.reply.ids is not None:
            return self.reply.ids
        if self._subject.bundle.tokenizer is None:
            raise NotApplicable("there is no tokenizer")
        return self._subject.reference.encode(self.text)

    def view(self, case: Case) -> str:
        """The reference's prompt for a case, in the form of `text`."""
        rendering = self._subject.render(case)
        for form in (rendering, rendering.canonical):
            if isinstance(form.outcome, str):
                return self.parity.comparison.view(form.case, self.reply) or ""
        raise NotApplicable("the template gave no prompt")
