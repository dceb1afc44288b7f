"""What a model would have to generate for a case's last assistant message."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from chatfuzz.compare import texts
from chatfuzz.data import build
from chatfuzz.data.case import (
    Case,
    Json,
    Message,
    arguments_of,
    calls_of,
    function_of,
    reasoning_field_of,
    text_of,
)
from chatfuzz.data.fields import CALL_KINDS, Field, fields_of, rewrite
from chatfuzz.data.serving import Output, Parsed
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import any_of

JSON_TYPES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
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
        message = self._unambiguous(case.messages[index])
        if not all(isinstance(arguments_of(call), dict) for call in calls_of(message)):
            raise NotApplicable("a call's arguments are not an object")
        request = case.replace(messages=case.messages[:index], tools=_offering(case.tools, message))
        asking = rendering.variant(request.in_mode("answer"))
        closed = rendering.variant(request.replace(messages=[*request.messages, message]).in_mode("closed"))
        if closed.refusal or asking.refusal or not closed.text.startswith(asking.text):
            raise NotApplicable("the finished turn does not continue the prompt that asked for it")
        shown = {anchor.kind for anchor in closed.located.by_message.get(index, ())}
        if not shown:
            raise NotApplicable("the turn is empty, or the template does not write it")
        meant, exact = self._meaning(message, shown)
        text, stop = self._split_stop(closed.text.removeprefix(asking.text))
        self._require_quoted(message, text)
        frame = self._split_stop(closed.located.text[len(asking.located.text) :])[0]
        markers = frozenset(self._markers.findall(frame))
        output = Output(asking.case, asking.text, text, stop)
        return Turn(message, closed.text, output, meant, markers, reasoning_field_of(message), exact)

    def _meaning(self, message: Message, shown: set[str]) -> tuple[Parsed, bool]:
        field = reasoning_field_of(message)
        content, reasoning = text_of(message), message[field] if field and "reasoning" in shown else ""
        calls = tuple((function_of(call)["name"], arguments_of(call)) for call in calls_of(message))
        calls = calls if "call_name" in shown else ()
        if block := self._inline(message):
            reasoning, content = block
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

    def _unambiguous(self, message: Message) -> Message:
        """A marker in free text reads as the marker, so it is taken out and the rest is still tried.

        In an argument it stays, unless it is a special token, with which a model would have ended its turn.
        """
        opening, closing = self._contract.reasoning.open, self._contract.reasoning.close

        def cleaned(field: Field) -> str:
            if field.kind in ("argument", "argument_key"):
                return self._special.sub("x", field.text)
            if field.kind == "assistant" and (block := self._inline(message)):
                return opening + closing.join(self._markers.sub("x", part) for part in block)
            return self._markers.sub("x", field.text)

        return rewrite(Case([message]), cleaned).messages[0]

    def _inline(self, message: Message) -> tuple[str, str] | None:
        """The reasoning and the answer, if the content holds both."""
        opening, closing = self._contract.reasoning.open, self._contract.reasoning.close
        content = message.get("content")
        if not (opening and closing and isinstance(content, str)) or reasoning_field_of(message):
            return None
        reasoning, closed, answer = content.removeprefix(opening).partition(closing)
        return (reasoning, answer) if closed and content.startswith(opening) else None

    def _require_quoted(self, message: Message, text: str) -> None:
        """Inside a JSON string a marker is plain text to any careful parser. Unquoted, it cannot be."""
        for field in fields_of(Case([message])):
            marked = field.kind in CALL_KINDS and self._markers.search(field.text)
            if marked and json.dumps(field.text, ensure_ascii=False) not in text:
                raise NotApplicable("an argument holds a marker that the format cannot quote")


def _offering(tools: list[Json] | None, message: Message) -> list[Json] | None:
    """Servers look for calls only to tools that were offered, so a missing one is described from its call."""
    by_name = {function_of(tool).get("name"): tool for tool in tools or ()}
    missing = [call for call in calls_of(message) if function_of(call)["name"] not in by_name]
    for call in missing:
        name, arguments = function_of(call)["name"], arguments_of(call)
        known = function_of(by_name[name])["parameters"]["properties"] if name in by_name else {}
        for key, value in arguments.items():
            node = {"type": JSON_TYPES[type(value)], "description": "A value."}
            known[key] = node if known.get(key, node) == node else {"description": "Any value."}
        by_name[name] = build.tool(name, "A tool.", known, [])
    return list(by_name.values()) if missing else tools
