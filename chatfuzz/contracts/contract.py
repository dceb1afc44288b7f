"""A family's contract, and the gate that a gateway can put before a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import JsonValue

from chatfuzz.contracts import schema
from chatfuzz.contracts.refusals import first_refusal
from chatfuzz.contracts.serving import AdapterTable, ParserTable
from chatfuzz.contracts.table import Table
from chatfuzz.data.case import Case, Message
from chatfuzz.data.errors import Refusal
from chatfuzz.data.shapes import Usual


class Contract(Table):
    """What a family declares."""

    format: Literal[2] = 2
    """The version of this file's format."""
    description: str = ""
    """What this family is."""
    extends: str | None = None
    """A family's name or folder. Its tables apply, apart from `[source]`, wherever this file is silent."""
    source: schema.Source | None = None
    tokens: schema.Tokens = schema.Tokens()
    turns: schema.Turns = schema.Turns()
    generation: schema.Generation = schema.Generation()
    roles: schema.Roles = schema.Roles()
    content: schema.Content = schema.Content()
    tools: schema.Tools = schema.Tools()
    reasoning: schema.Reasoning = schema.Reasoning()
    refusals: schema.Refusals = schema.Refusals()
    training: schema.Training | None = None
    adapter: AdapterTable | None = None
    parser: ParserTable | None = None
    serving: dict[str, JsonValue] = {}
    """Facts of your deployment for the lock: runtime and version, adapter revision, flags, sampling."""

    def validate(  # type: ignore[override]  # pydantic's deprecated classmethod of this name is not used
        self, messages: list[Message] | Mapping[str, Any] | Case, **request: Any
    ) -> None:
        """Raise Refusal, with the message's index and the reason, unless the family accepts the request.

        Takes the messages with the request's other keys as keywords, or a whole request.
        """
        if isinstance(messages, Case):
            case = messages
        elif isinstance(messages, Mapping):
            case = Case.from_dict({"messages": None, **messages, **request})
        else:
            case = Case.from_dict({"messages": messages, **request})
        if refusal := self.refusal(case):
            raise refusal

    def refusal(self, case: Case) -> Refusal | None:
        """Why the family does not accept a case, or None if it does."""
        return first_refusal(self, case)

    def having(self, table: str, **values: Any) -> Contract:
        """The contract with other values in one of its tables."""
        return self.model_copy(update={table: getattr(self, table).model_copy(update=values)})

    def bound(self, special_tokens: Mapping[str, str]) -> Contract:
        """The contract with a tokenizer's own tokens for `{bos}` and `{eos}` in its turn markers."""

        def spelt(text: str) -> str:
            for name in ("bos", "eos"):
                text = text.replace(f"{{{name}}}", special_tokens.get(f"{name}_token", ""))
            return text

        turns = {
            role: schema.Turn(
                open=spelt(t.open), close=spelt(t.close), other_closes=[*map(spelt, t.other_closes)]
            )
            for role, t in self.turns
            if t is not None
        }
        return self.model_copy(update={"turns": schema.Turns(**turns)})

    @property
    def switches(self) -> list[str]:
        """Every string that the template may act on in text, with the markers of inline reasoning."""
        inline = [self.reasoning.open, self.reasoning.close] if self.reasoning.inline else []
        return list(dict.fromkeys(filter(None, [*self.content.switches, *inline])))

    @property
    def signs(self) -> list[str]:
        """The switches and the reasoning markers: text that holds one of these has the feature `switch`."""
        return list(filter(None, [*self.content.switches, self.reasoning.open, self.reasoning.close]))

    @property
    def usual(self) -> Usual:
        """The wire shapes that the template is written for."""
        return Usual(self.content.parts_for, self.tools.no_text, self.tools.arguments, self.reasoning.field)
