"""vLLM, through its render and derender endpoints. Neither needs weights."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache

from chatfuzz.data.case import Case, Json
from chatfuzz.data.errors import ServingError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Output, Parsed, Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.clients.http import Declined, Server, connect
from chatfuzz.serving.clients.wire import Client, ServerAdapter, token_ids
from chatfuzz.serving.messages import parsed_from, parsed_from_deltas, pieces
from chatfuzz.serving.registry import adapter, parser
from chatfuzz.serving.specs import Spec

RENDER = "/v1/chat/completions/render"
DERENDER = "/v1/chat/completions/derender"


class VllmAdapter(ServerAdapter):
    conversions = frozenset(
        {
            "tool_key_order",
            "tool_defaults",
            "developer_as_system",
            "system_first",
            "join_parts",
            "text_as_parts",
            "null_content",
            "reasoning_field",
            "empty_lists",
        }
    )
    _tool_choice = "auto"

    def equivalent(self, case: Case) -> Case | None:
        # Its flag is a boolean, so only the content can be continued.
        return super().equivalent(case) if case.continue_final_message in (False, True, "content") else None

    def prompt(self, case: Case) -> Outcome:
        body = self.body(case) | {"continue_final_message": bool(case.continue_final_message)}
        choice = self._tool_choice
        if case.tools:
            # A server without a tool parser refuses "auto". With "none" it still shows the tools.
            body["tool_choice"] = choice
        try:
            return Outcome(ids=self.server.ask(RENDER, body, lambda answer: token_ids(answer["token_ids"])))
        except Declined as declined:
            if "--enable-auto-tool-choice" not in declined.message or choice == "none":
                raise
        self._tool_choice = "none"
        return self.prompt(case)


class VllmParser(Client, Parser):
    """Runs the tool and reasoning parsers that the server was started with."""

    def __init__(self, server: Server, bundle: Bundle) -> None:
        if bundle.tokenizer is None:
            raise ServingError(
                f"{server.label} parses token IDs. Give the model's tokenizer with --tokenizer."
            )
        super().__init__(server)
        self._tokenizer = bundle.tokenizer
        # One output is parsed several times, in different pieces.
        self._context = lru_cache(maxsize=1)(self._render)

    def parse(self, output: Output) -> Parsed | None:
        if isinstance(context := self._context(output.request.key, output.prompt), Parsed):
            return context
        body = context | {"generate_response": _generated(self._ids(output.text + output.stop), "stop")}
        try:
            return self.server.ask(
                DERENDER, body, lambda answer: parsed_from(answer["choices"][0]["message"])
            )
        except Declined as declined:
            return Parsed(error=str(declined))

    def stream(self, output: Output, cuts: Sequence[float]) -> Parsed | None:
        if isinstance(context := self._context(output.request.key, output.prompt), Parsed):
            return context
        chunks = pieces(self._ids(output.text + output.stop), cuts)
        state, deltas = None, []
        for number, chunk in enumerate(chunks, 1):
            generated = _generated(chunk, "stop" if number == len(chunks) else None)
            body = context | {"stream": True, "generate_chunk": generated, "stream_state": state}
            try:
                state, new = self.server.ask(DERENDER, body, _step)
            except Declined as declined:
                return Parsed(error=str(declined))
            deltas += new
        return parsed_from_deltas(deltas)

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False)
        return ids

    def _render(self, key: str, prompt: str) -> dict[str, Json] | Parsed:
        """The request as the server's own render step leaves it. Or else why it would not take it."""
        request = self.body(Case.from_dict(json.loads(key)))
        try:
            settings = self.server.ask(RENDER, request, lambda answer: dict(answer["sampling_params"]))
        except Declined as declined:
            if "--enable-auto-tool-choice" in declined.message:
                raise ServingError(
                    f"{self.label} has no tool parser: {declined.message}", declined.message
                ) from None
            return Parsed(declined=str(declined))
        # A parser asks for its markers to be kept in the text; without that it would see none of them.
        request["skip_special_tokens"] = settings.get("skip_special_tokens", True)
        return {"chat_request": request, "prompt_token_ids": self._ids(prompt)}


def _generated(ids: list[int], finish: str | None) -> Json:
    return {"request_id": "chatfuzz", "choices": [{"index": 0, "token_ids": ids, "finish_reason": finish}]}


def _step(answer: Json) -> tuple[Json, list[Json]]:
    return answer["stream_state"], [choice["delta"] for choice in answer["chunk"]["choices"]]


@adapter("vllm:URL")
def _adapter(spec: Spec) -> VllmAdapter:
    return VllmAdapter(connect(spec))


@parser("vllm:URL")
def _parser(spec: Spec) -> VllmParser:
    return VllmParser(connect(spec), spec.bundle)
