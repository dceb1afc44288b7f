"""SGLang's tool and reasoning parsers, run in this process as its chat endpoint chains them."""

from __future__ import annotations

import importlib
import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

from chatfuzz.data.case import Json
from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Output, Parsed, Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.clients.wire import encoded
from chatfuzz.serving.messages import describe, parsed_from, parsed_from_deltas, token_pieces
from chatfuzz.serving.registry import parser
from chatfuzz.serving.specs import Spec


class SglangParser(Parser):
    def __init__(self, names: str, bundle: Bundle) -> None:
        self.label = f"sglang:{names}"
        self._tool_name, _, self._reasoning_name = names.partition(",")
        self._tokenizer = bundle.tokenizer
        try:
            self._tools = _imported("function_call.function_call_parser").FunctionCallParser
            self._reasoning = _imported("parser.reasoning_parser").ReasoningParser
            self._protocol = _imported("entrypoints.openai.protocol")
        except ImportError as error:
            raise ServingError(
                f"SGLang's parsers cannot be imported ({error}). Install chatfuzz into SGLang's "
                "environment, or SGLang into this one with: pip install sglang"
            ) from error
        self._require_support()
        for kind, name, known in (
            ("tool", self._tool_name, self._tools.ToolCallParserEnum),
            ("reasoning", self._reasoning_name, self._reasoning.DetectorMap),
        ):
            if name not in known and (name or not names.strip(",")):
                raise ServingError(
                    f"Give SGLang's parsers as sglang:TOOL_PARSER,REASONING_PARSER. Its {kind} parsers are "
                    f"{', '.join(sorted(known))}."
                )
        # The parsers log every text that they cannot read, and the findings say the same.
        logging.getLogger("sglang").setLevel(logging.CRITICAL)

    def _require_support(self) -> None:
        """Another release would fail on every turn, which says nothing about its parsers."""
        needs = (
            (self._tools, ("has_tool_call", "parse_non_stream", "parse_stream_segments"), ("tokenizer",)),
            (
                self._reasoning,
                ("parse_non_stream", "parse_stream_chunk", "parse_stream_end"),
                ("request", "tokenizer", "tool_call_parser_active", "force_reasoning"),
            ),
        )
        for kind, methods, parameters in needs:
            lacking = [name for name in methods if not hasattr(kind, name)]
            lacking += [name for name in parameters if name not in inspect.signature(kind).parameters]
            if lacking:
                raise ServingError(
                    f"This version of SGLang is not supported: its {kind.__name__} has no {lacking[0]}. "
                    "Upgrade it with: pip install 'sglang>=1.0.1'"
                )

    def parse(self, output: Output) -> Parsed | None:
        def run(reasoner: Any, caller: Any) -> Parsed:
            reasoning, text = reasoner.parse_non_stream(output.text) if reasoner else ("", output.text)
            calls = []
            if caller and caller.has_tool_call(text or ""):
                text, calls = caller.parse_non_stream(text)
            return parsed_from(_message(reasoning, text, calls))

        return self._guarded(output, run)

    def stream(self, output: Output, cuts: Sequence[float]) -> Parsed | None:
        def run(reasoner: Any, caller: Any) -> Parsed:
            chunks = token_pieces(output.text, cuts, self._tokenizer)
            steps = [("", chunk) for chunk in chunks]
            if reasoner:
                steps = [*map(reasoner.parse_stream_chunk, chunks), reasoner.parse_stream_end()]
            deltas = []
            for number, (reasoning, text) in enumerate(steps, 1):
                segments: list[tuple[str, list[Any]]] = [(text, [])]
                if caller:
                    segments = caller.parse_stream_segments(text or "", finished=number == len(steps))
                deltas += [_message(reasoning, "", []), *(_message("", *segment) for segment in segments)]
            return parsed_from_deltas(deltas)

        return self._guarded(output, run)

    def _guarded(self, output: Output, run: Callable[[Any, Any], Parsed]) -> Parsed | None:
        try:
            request = self._protocol.ChatCompletionRequest(model="model", **encoded(output.request))
        except ValueError:
            return None
        try:
            reasoner = caller = None
            if self._tool_name and request.tools:
                caller = self._tools(request.tools, self._tool_name, self._tokenizer)
            if self._reasoning_name:
                reasoner = self._reasoner(request, output.prompt, caller is not None)
            return run(reasoner, caller)
        except Exception as error:
            return Parsed(error=describe(error))

    def _reasoner(self, request: Any, prompt: str, with_tools: bool) -> Any:
        """The server infers from the template whether reasoning is open; here the prompt shows it."""
        options = {"request": request, "tokenizer": self._tokenizer, "tool_call_parser_active": with_tools}
        start = self._reasoning(self._reasoning_name, **options).detector.think_start_token
        opened = bool(start) and prompt.rstrip().endswith(start)
        return self._reasoning(self._reasoning_name, force_reasoning=opened or None, **options)


def _imported(name: str) -> Any:
    return importlib.import_module(f"sglang.srt.{name}")


def _message(reasoning: str | None, text: str | None, calls: list[Any]) -> Json:
    return {
        "reasoning": reasoning,
        "content": text,
        "tool_calls": [{"index": c.tool_index, "name": c.name, "arguments": c.parameters} for c in calls],
    }


@parser("sglang:TOOL_PARSER[,REASONING_PARSER]")
def _parser(spec: Spec) -> SglangParser:
    return SglangParser(spec.rest, spec.bundle)
