"""vLLM, through its render and derender endpoints. Neither needs weights.

An ordinary `vllm serve` has them switched off, and its prompts are then read from /tokenize.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cache, lru_cache

from chatfuzz.data.case import Case, Json
from chatfuzz.data.errors import Absent, ServingError
from chatfuzz.data.fields import without
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Output, Parsed, Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.clients.http import Declined, Server, connect, connect_started
from chatfuzz.serving.clients.wire import Client, ServerAdapter, token_ids
from chatfuzz.serving.messages import parsed_from, parsed_from_deltas, pieces
from chatfuzz.serving.registry import adapter, parser
from chatfuzz.serving.specs import Spec
from chatfuzz.serving.started import programs

RENDER = "/v1/chat/completions/render"
DERENDER = "/v1/chat/completions/derender"
OLDEST_TOKENIZE = (0, 9)
"""Before it, /tokenize ignores tools."""
OLDEST_PARSER = (0, 36)

_THROUGH_TOKENIZE = (
    "has no render route, so its prompts were read from /tokenize. That leaves unchecked what the chat route "
    "does besides (its checks of a request, tool_choice, its handling of reasoning_content) and documents. "
    "Start it with --enable-scale-out to check those too."
)
# vLLM has to be told its parsers. The first whose marker the template holds is taken.
_TOOL_PARSERS = {
    "<function=": "qwen3_coder",
    "<arg_key>": "glm45",
    "<tool_call>": "hermes",
    "[TOOL_CALLS]": "mistral",
    "<|tool_calls_section_begin|>": "kimi_k2",
    "<|python_tag|>": "llama3_json",
}
_REASONING_PARSERS = {"</think>": "qwen3"}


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
    _renders: bool | None = None

    def equivalent(self, case: Case) -> Case | None:
        if case.documents and self._renders is False:
            return None
        # Its flag is a boolean, so only the content can be continued.
        return super().equivalent(case) if case.continue_final_message in (False, True, "content") else None

    def prompt(self, case: Case) -> Outcome:
        body: dict[str, Json] = self.body(case) | {
            "continue_final_message": bool(case.continue_final_message)
        }
        if self._renders is not False:
            try:
                outcome = self._rendered(case, body)
            except Absent:
                if self._renders:
                    raise
                _require_version(self.server, OLDEST_TOKENIZE, "its prompts")
                self._renders, self.note = False, f"{self.label} {_THROUGH_TOKENIZE}"
            else:
                self._renders = True
                return outcome
        for message in body["messages"]:
            if "reasoning_content" in message:
                message["reasoning"] = message["reasoning_content"]  # Only the chat route renames it.
        body = without(body, "tool_choice")
        return Outcome(ids=self.server.ask("/tokenize", body, lambda answer: token_ids(answer["tokens"])))

    def _rendered(self, case: Case, body: dict[str, Json]) -> Outcome:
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
        return self._rendered(case, body)


def _require_version(server: Server, oldest: tuple[int, int], what: str) -> None:
    """A build from source may call itself 0.1.dev, and is taken to be new."""
    found = re.match(r"(?!0\.[01]\.dev|0\.0\.0)(\d+)\.(\d+)", str(server.about("/version").get("version")))
    if found and (int(found[1]), int(found[2])) < oldest:
        raise ServingError(
            f"{server.label} is vLLM {found[0]}. "
            f"To check {what}, upgrade it to {oldest[0]}.{oldest[1]} or newer."
        )


class VllmParser(Client, Parser):
    """Runs the tool and reasoning parsers that the server was started with."""

    def __init__(self, server: Server, bundle: Bundle) -> None:
        if bundle.tokenizer is None:
            raise ServingError(
                f"{server.label} parses token IDs. Give the model's tokenizer with --tokenizer."
            )
        super().__init__(server)
        self._tokenizer = bundle.tokenizer
        self._require_support = cache(lambda: _require_version(server, OLDEST_PARSER, "its parsers"))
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
        self._require_support()
        request = self.body(Case.from_dict(json.loads(key)))
        try:
            settings = self.server.ask(RENDER, request, lambda answer: dict(answer["sampling_params"]))
        except Absent as absent:
            raise ServingError(
                f"{self.label} does not offer the routes that run its parsers ({absent.said}). Start it with "
                "--enable-scale-out, or let chatfuzz start one: --parser vllm:TOOL_PARSER,REASONING_PARSER",
                absent.said,
            ) from None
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


def _parser_names(spec: Spec) -> tuple[str, str]:
    """As they are given, or else by the template's markers."""
    if spec.rest:
        tool, _, reasoning = spec.rest.partition(",")
        return tool, reasoning
    source = "".join(spec.bundle.templates.values())
    tool, reasoning = (
        next((name for marker, name in table.items() if marker in source), "")
        for table in (_TOOL_PARSERS, _REASONING_PARSERS)
    )
    if not tool and "tool_calls" in source:
        raise ServingError(
            f"chatfuzz cannot tell which of vLLM's parsers reads the calls of {spec.bundle.source}. "
            "Name those that you serve with: --parser vllm:TOOL_PARSER,REASONING_PARSER"
        )
    return tool, reasoning


@adapter("vllm[:URL]")
def _adapter(spec: Spec) -> VllmAdapter:
    if ":" in spec.text:
        return VllmAdapter(connect(spec))
    return VllmAdapter(connect_started(spec, programs.vllm(spec.bundle, spec.settings.arguments)))


@parser("vllm[:URL|TOOL_PARSER,REASONING_PARSER]")
def _parser(spec: Spec) -> VllmParser:
    if not re.fullmatch(r"vllm(:\w+|:\w*,\w+)?", spec.text):
        return VllmParser(connect(spec), spec.bundle)
    tool, reasoning = _parser_names(spec)
    arguments = ["--enable-auto-tool-choice", "--tool-call-parser", tool] * bool(tool)
    arguments += ["--reasoning-parser", reasoning] * bool(reasoning)
    running = programs.vllm(spec.bundle, [*arguments, *spec.settings.arguments])
    opened = VllmParser(connect_started(spec, running), spec.bundle)
    if not spec.rest:
        opened.note = (
            f"vLLM was started with {' '.join(arguments) or 'no parser'}, going by the template's markers. "
            "If you serve with others, name them: --parser vllm:TOOL_PARSER,REASONING_PARSER"
        )
    return opened
