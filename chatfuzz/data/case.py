"""One request, with an explicit mode."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Json = Any
Message = dict[str, Any]
Mode = Literal["answer", "prefill", "closed"]

Origin = Literal["regression", "matrix", "probe", "sweep", "hypothesis", "strategy", "file"]
"""`probe` is a guess at a template's own arguments and keys. `strategy` and `file` are the user's."""

REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")


@dataclass(frozen=True)
class Case:
    """An OpenAI-style request. Treat its lists and dicts as read-only: cases share them."""

    messages: list[Message]
    tools: list[Json] | None = None
    documents: list[Json] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool | str = False
    """True continues the last message's content; a string names the field to continue."""
    chat_template_kwargs: dict[str, Json] = field(default_factory=dict)
    origin: Origin | None = field(default=None, compare=False, repr=False)
    """Where the stream took it from. A case that is made from another has none."""
    row: int | None = field(default=None, compare=False, repr=False)
    """Its number in a `--case` file, counted from 1."""

    @classmethod
    def from_dict(cls, request: Mapping[str, Json]) -> Case:
        """Read a well-formed request. Keys that do not shape the prompt are left out."""
        prefill = request.get("continue_final_message") or False
        flag = request.get("add_generation_prompt")
        return cls(
            request["messages"],
            request.get("tools"),
            request.get("documents"),
            not prefill if flag is None else flag,
            prefill,
            request.get("chat_template_kwargs") or {},
        )

    def to_dict(self) -> dict[str, Json]:
        """The request as `--case` takes it. The result is a fresh copy, safe to change."""
        request: dict[str, Json] = json.loads(self.key)
        return request

    @cached_property
    def key(self) -> str:
        """The request as JSON text. Unlike `==`, it tells 1 from 1.0 and from true."""
        request: dict[str, Json] = {"messages": self.messages}
        if self.tools is not None:
            request["tools"] = self.tools
        if self.documents is not None:
            request["documents"] = self.documents
        request["add_generation_prompt"] = self.add_generation_prompt
        if self.continue_final_message:
            request["continue_final_message"] = self.continue_final_message
        if self.chat_template_kwargs:
            request["chat_template_kwargs"] = self.chat_template_kwargs
        return _encode(request)

    @property
    def mode(self) -> Mode:
        if self.continue_final_message:
            return "prefill"
        return "answer" if self.add_generation_prompt else "closed"

    @property
    def is_transcript(self) -> bool:
        """It is finished and ends in an answer, as what a model is trained on does."""
        return self.mode == "closed" and self.messages[-1]["role"] == "assistant"

    def replace(self, **changes: Any) -> Case:
        fields: dict[str, Any] = {
            "messages": self.messages,
            "tools": self.tools,
            "documents": self.documents,
            "add_generation_prompt": self.add_generation_prompt,
            "continue_final_message": self.continue_final_message,
            "chat_template_kwargs": self.chat_template_kwargs,
        }
        return Case(**(fields | changes))

    def coming_from(self, origin: Origin, row: int | None = None) -> Case:
        case = object.__new__(Case)
        vars(case).update(vars(self), origin=origin, row=row)
        return case

    def in_mode(self, mode: Mode) -> Case:
        return self.replace(add_generation_prompt=mode == "answer", continue_final_message=mode == "prefill")


_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def calls_of(message: Message) -> list[Json]:
    return message.get("tool_calls") or []


def function_of(entry: Json) -> Json:
    """The function of a tool or a call, whether or not it has the `function` wrapper."""
    return entry.get("function", entry)


def arguments_of(call: Json) -> Json:
    """A call's arguments as a value. A string that is not JSON comes back as it is."""
    arguments = function_of(call).get("arguments")
    if isinstance(arguments, str):
        try:
            return json.loads(arguments)
        except ValueError:
            return arguments
    return {} if arguments is None else arguments


def text_of(message: Message) -> str:
    """A message's text, whether its content is a string, a list of parts, null or absent."""
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def reasoning_field_of(message: Message) -> str | None:
    """The key under which a message carries reasoning, if it does."""
    for name in REASONING_FIELDS:
        if isinstance(message.get(name), str):
            return name
    return None
