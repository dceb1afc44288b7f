"""llama.cpp's `llama-server`: its own Jinja engine, tokenizer and parser."""

from __future__ import annotations

import re
from functools import cached_property
from urllib.parse import urlencode

from chatfuzz.data.case import Case, Json
from chatfuzz.data.errors import ServingError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Output, Parsed, Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.clients.http import Declined, Server, connect, connect_started
from chatfuzz.serving.clients.wire import CONTEXT_LIMIT, Client, ServerAdapter, prompt_text, token_ids
from chatfuzz.serving.messages import parsed_from
from chatfuzz.serving.registry import adapter, parser
from chatfuzz.serving.samples import PLAINEST
from chatfuzz.serving.specs import Spec
from chatfuzz.serving.started import programs

PLACEHOLDER = "chatfuzzplaceholder"


OLDEST_BUILD = 6000
_UNNUMBERED = 100
"""A build from a shallow clone counts its commits, and so says nothing of its age."""


class _Llama(Client):
    def body(self, case: Case) -> dict[str, Json]:
        model = self._model
        return super().body(case) | ({"model": model} if model else {})

    @cached_property
    def _model(self) -> str | None:
        """A router wants one named in every request. This also refuses a build that is too old."""
        server = self.server
        about = server.about("/props")
        build = re.match(r"b(\d+)", str(about.get("build_info")))
        if build and _UNNUMBERED < int(build[1]) < OLDEST_BUILD:
            raise ServingError(
                f"{self.label} is llama.cpp {build[0]}. Upgrade it to b{OLDEST_BUILD} or newer."
            )
        server.loads = about.get("role") == "router"
        if server.model or not server.loads:
            return server.model
        return server.only_model(server.require("/v1/models", None, lambda a: [m["id"] for m in a["data"]]))

    def render(self, case: Case) -> str:
        return self.server.ask(
            "/apply-template", self.body(case), lambda answer: prompt_text(answer["prompt"])
        )

    def tokenize(self, text: str, *, add_special: bool) -> list[int]:
        body = {
            "content": text,
            "add_special": add_special,
            "parse_special": True,
            "model": self._model,
        }
        return self.server.ask("/tokenize", body, lambda answer: token_ids(answer["tokens"]))


class LlamaCppAdapter(_Llama, ServerAdapter):
    conversions = frozenset(
        {
            "tool_key_order",
            "tool_defaults",
            "developer_as_system",
            "join_parts",
            "text_as_parts",
            "null_content",
            "reasoning_field",
            "empty_lists",
            "final_assistant_prefill",
        }
    )
    omits_bos = True

    def __init__(self, server: Server, bundle: Bundle) -> None:
        super().__init__(server)
        self.text_only = bundle.tokenizer is None

    def equivalent(self, case: Case) -> Case | None:
        return None if case.documents else super().equivalent(case)

    def prompt(self, case: Case) -> Outcome:
        text = self.render(case)
        # The two steps of its chat endpoint. The text lacks the BOS, so IDs are given where they can be.
        return Outcome(text=text) if self.text_only else Outcome(ids=self.tokenize(text, add_special=True))


class LlamaCppParser(_Llama, Parser):
    """No endpoint only parses. So the output is sent as a prefill, and the model is made to stop at once."""

    def parse(self, output: Output) -> Parsed | None:
        try:
            prefill = self._prefill(output)
        except Declined as declined:
            return Parsed(declined=str(declined))
        if prefill is None:
            return None
        if not self._returns_prefills:
            raise ServingError(
                f"{self.label} does not give a prefill back, so its parser cannot be run. Upgrade llama.cpp."
            )
        return self._complete(prefill)

    @cached_property
    def _returns_prefills(self) -> bool:
        """An older build answers with only what it generates, like a parser that loses everything."""
        parsed = self._complete(_continued(PLAINEST, "content", PLACEHOLDER))
        return bool(parsed.error or parsed.declined) or PLACEHOLDER in parsed.content + parsed.reasoning

    def _complete(self, prefill: Case) -> Parsed:
        body = self.body(prefill) | {"max_tokens": 1, "temperature": 0, "logit_bias": [[self._eos, 1000]]}
        try:
            return self.server.ask(
                "/v1/chat/completions", body, lambda answer: parsed_from(answer["choices"][0]["message"])
            )
        except Declined as declined:
            too_long = any(words in declined.message for words in CONTEXT_LIMIT)
            return Parsed(declined=str(declined)) if too_long else Parsed(error=str(declined))

    def _prefill(self, output: Output) -> Case | None:
        """The request whose prompt ends in exactly this output.

        The server writes an opening of its own before a prefill, such as an empty reasoning block, and
        another before a reasoning prefill. The output must begin with one of them.
        """
        request = output.request
        prompt = self.render(request)
        for field in ("content", "reasoning_content"):
            before, found, _ = self.render(_continued(request, field, PLACEHOLDER)).rpartition(PLACEHOLDER)
            opening = before.removeprefix(prompt)
            if found and before.startswith(prompt) and output.text.startswith(opening):
                rest = output.text.removeprefix(opening)
                return _continued(request, field, rest) if rest else None
        return None

    @cached_property
    def _eos(self) -> int:
        path = "/props" + (f"?{urlencode({'model': self._model})}" if self._model else "")
        token = self.server.require(path, None, lambda answer: prompt_text(answer["eos_token"]))
        return self.tokenize(token, add_special=False)[-1]


def _continued(request: Case, field: str, text: str) -> Case:
    messages = [*request.messages, {"role": "assistant", "content": "", field: text}]
    return request.replace(messages=messages, add_generation_prompt=False, continue_final_message=field)


def _server(spec: Spec) -> Server:
    if ":" in spec.text:
        return connect(spec)
    return connect_started(spec, programs.llamacpp(spec.bundle, spec.settings.arguments))


@adapter("llamacpp[:URL]")
def _adapter(spec: Spec) -> LlamaCppAdapter:
    return LlamaCppAdapter(_server(spec), spec.bundle)


@parser("llamacpp[:URL]")
def _parser(spec: Spec) -> LlamaCppParser:
    return LlamaCppParser(_server(spec))
