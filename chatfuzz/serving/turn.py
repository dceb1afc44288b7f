"""What a model would have to generate for a case's last assistant message."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from chatfuzz.data.case import Case, Message, arguments_of, calls_of, function_of, reasoning_field_of, text_of
from chatfuzz.data.fields import CALL_KINDS, fields_of
from chatfuzz.data.serving import Output, Parsed
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import any_of
from chatfuzz.serving import texts

_OPEN_TAG = re.compile(r"<\w+=")


@dataclass(frozen=True)
class Turn:
    message: Message
    transcript: str
    """The closed conversation that ends with it."""
    output: Output
    meant: Parsed
    """The message, as far as the template writes it."""
    markers: frozenset[str]
    """The template's own markers inside the turn."""
    reasoning_field: str | None
    exact: bool
    """Text and reasoning stand in the fields in which a parser returns them."""


class Writer:
    def __init__(self, subject: Subject) -> None:
        contract, bundle = subject.contract, subject.bundle
        self._contract = contract
        self._eos = bundle.special_tokens.get("eos_token", "")
        self._stops = sorted(filter(None, {self._eos, *closers_of(contract.turns.assistant)}), key=len)
        added = bundle.tokenizer.added_tokens_decoder.values() if bundle.tokenizer is not None else ()
        borders = " ".join(turn.open + turn.close for turn in turns_of(contract).values())
        special = {*self._stops, *texts.MARKER.findall(borders), *(t.content for t in added if t.special)}
        source = " ".join(bundle.templates.values())
        markers = {*special, *contract.switches, *subject.reference.control_tokens.values()}
        markers.update(texts.MARKER.findall(source), _OPEN_TAG.findall(source))
        markers.update(filter(None, (contract.reasoning.open, contract.reasoning.close)))
        self._special, self._markers = any_of(tuple(special)), any_of(tuple(markers))

    def last_turn(self, rendering: Rendering) -> Turn:
        """Raises NotApplicable where no model would write the turn, or no parser could read it back."""
        case = rendering.case
        index = max((n for n, m in enumerate(case.messages) if m["role"] == "assistant"), default=0)
        if not index or case.messages[index - 1]["role"] not in ("user", "tool"):
            raise NotApplicable("no assistant turn answers a user or a tool")
        asking = rendering.variant(case.replace(messages=case.messages[:index]).in_mode("answer"))
        closed = rendering.variant(case.replace(messages=case.messages[: index + 1]).in_mode("closed"))
        if closed.refusal or asking.refusal or not closed.text.startswith(asking.text):
            raise NotApplicable("the finished turn does not continue the prompt that asked for it")
        message = case.messages[index]
        shown = {anchor.kind for anchor in closed.located.by_message.get(index, ())}
        if not shown:
            raise NotApplicable("the turn is empty, or the template does not write it")
        meant, exact = self._meaning(message, shown)
        offered = {function_of(tool).get("name") for tool in case.tools or ()}
        if not all(name in offered and isinstance(arguments, dict) for name, arguments in meant.calls):
            raise NotApplicable("a call names no tool that was offered")
        text, stop = self._split_stop(closed.text.removeprefix(asking.text))
        self._require_unambiguous(closed.case, meant, text, exact)
        frame = self._split_stop(closed.located.text[len(asking.located.text) :])[0]
        markers = frozenset(self._markers.findall(frame))
        output = Output(asking.case, asking.text, text, stop)
        return Turn(message, closed.text, output, meant, markers, reasoning_field_of(message), exact)

    def _meaning(self, message: Message, shown: set[str]) -> tuple[Parsed, bool]:
        field = reasoning_field_of(message)
        content, reasoning = text_of(message), message[field] if field and "reasoning" in shown else ""
        calls = tuple((function_of(call)["name"], arguments_of(call)) for call in calls_of(message))
        calls = calls if "call_name" in shown else ()
        opening, closing = self._contract.reasoning.open, self._contract.reasoning.close
        if opening and closing and not field and content.startswith(opening) and closing in content:
            reasoning, _, content = content.removeprefix(opening).partition(closing)
            kept = "reasoning" in shown or not self._contract.reasoning.inline
            return Parsed(content, reasoning if kept else "", calls), False
        content = content if "assistant" in shown else ""
        if calls and content and self._contract.tools.text_beside_call == "reasoning":
            return Parsed("", content, calls), False
        return Parsed(content, reasoning, calls), True

    def _split_stop(self, written: str) -> tuple[str, str]:
        text = written.rstrip()
        if self._contract.tokens.eos_ends_transcript:
            text = text.removesuffix(self._eos).rstrip()
        stop = next((stop for stop in reversed(self._stops) if text.endswith(stop)), "")
        return (text.removesuffix(stop), stop) if stop else (written, "")

    def _require_unambiguous(self, case: Case, meant: Parsed, text: str, exact: bool) -> None:
        """A marker in free text reads as the marker. Inside a JSON string it does not, so that is fair.

        Special tokens are never fair: a model that wrote one would have stopped or changed turns.
        """
        message = case.messages[-1]
        fields = fields_of(Case([message]))
        free = [field.text for field in fields if field.kind not in CALL_KINDS] if exact else []
        if any(map(self._markers.search, [meant.content, meant.reasoning, *free])):
            raise NotApplicable("the text holds one of the format's markers")
        for field in fields:
            if field.kind in CALL_KINDS and self._markers.search(field.text):
                quoted = json.dumps(field.text, ensure_ascii=False) in text
                if not quoted or field.kind == "call_name" or self._special.search(field.text):
                    raise NotApplicable("an argument holds a marker that the format cannot quote")
