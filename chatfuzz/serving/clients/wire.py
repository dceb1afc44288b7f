"""A case in the OpenAI wire form, and what servers that take it have in common."""

from __future__ import annotations

import json
from abc import abstractmethod

from chatfuzz.data.case import (
    REASONING_FIELDS,
    Case,
    Json,
    Message,
    arguments_of,
    calls_of,
    function_of,
    reasoning_field_of,
)
from chatfuzz.data.errors import ServingError
from chatfuzz.data.fields import with_arguments
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.serving.clients.http import Declined, Server
from chatfuzz.serving.samples import PLAINEST

CONTEXT_LIMIT = ("maximum context length", "exceeds the available context", "exceeds the context length")


def decoded(case: Case) -> Case | None:
    """The case that a request on the wire stands for. None if it holds more than text.

    Media are never sent, because a server would fetch their URLs.
    """
    for message in case.messages:
        content = message.get("content")
        if isinstance(content, list):
            if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
                return None
        elif not isinstance(content, str | None):
            return None
        if not all(isinstance(arguments_of(call), dict) for call in calls_of(message)):
            return None
    tools = case.tools and [_wrapped(tool) for tool in case.tools]
    return case.replace(messages=[_decoded(message) for message in case.messages], tools=tools)


def _wrapped(entry: Json) -> Json:
    if "function" in entry:
        return entry if "type" in entry else {"type": "function", **entry}
    outer = {key: entry[key] for key in ("id",) if key in entry}
    inner = {key: value for key, value in entry.items() if key not in ("id", "type")}
    return {**outer, "type": "function", "function": inner}


def _decoded(message: Message) -> Message:
    if not calls_of(message):
        return message
    return message | {"tool_calls": [with_arguments(_wrapped(c), arguments_of(c)) for c in calls_of(message)]}


def encoded(case: Case, reasoning_field: str = "reasoning_content") -> dict[str, Json]:
    """The body of a request: arguments are JSON text, and reasoning is in the field that the server reads."""
    body = (decoded(case) or case).to_dict()
    for message in body["messages"]:
        if field := reasoning_field_of(message):
            reasoning = message[field]
            for name in REASONING_FIELDS:
                message.pop(name, None)
            message[reasoning_field] = reasoning
        for call in calls_of(message):
            function = function_of(call)
            if isinstance(function.get("arguments"), dict):
                function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    return body


def token_ids(value: Json) -> list[int]:
    if not isinstance(value, list) or not set(map(type, value)) <= {int}:
        raise TypeError("not token IDs")
    return value


def prompt_text(value: Json) -> str:
    if not isinstance(value, str):
        raise TypeError("not a prompt")
    return value


class Client:
    remote = True

    def __init__(self, server: Server) -> None:
        self.server = server
        self.label = server.label
        self.note: str | None = None

    def body(self, case: Case) -> dict[str, Json]:
        return encoded(case) | ({"model": self.server.model} if self.server.model else {})

    def close(self) -> None:
        self.server.close()


class ServerAdapter(Client, Adapter):
    @abstractmethod
    def prompt(self, case: Case) -> Outcome:
        """Raises Declined."""

    def equivalent(self, case: Case) -> Case | None:
        return decoded(case)

    def serve(self, case: Case) -> Outcome:
        if self.equivalent(case) is None:
            return Outcome(refusal="this server's API has no way to ask for this case")
        try:
            return self.prompt(case)
        except Declined as declined:
            too_long = declined.status == 413 or any(words in declined.message for words in CONTEXT_LIMIT)
            if declined.status >= 500 or too_long:
                self._require_health()
            return Outcome(refusal=str(declined), too_long=too_long)

    def _require_health(self) -> None:
        """A server that fails on everything is broken; only one that fails on this case has refused it."""
        try:
            self.prompt(PLAINEST)
        except Declined as declined:
            raise ServingError(
                f"{self.label} fails on the plainest request ({declined}). See the server's log.",
                declined.message,
            ) from None
