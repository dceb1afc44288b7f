"""Ollama, through the debug switch that returns the prompt. It gives text and no IDs."""

from __future__ import annotations

from functools import cached_property

from chatfuzz.data.case import Case, Json
from chatfuzz.data.outcome import Outcome
from chatfuzz.serving.clients.http import connect
from chatfuzz.serving.clients.wire import ServerAdapter, encoded, prompt_text
from chatfuzz.serving.registry import adapter
from chatfuzz.serving.specs import Spec


class OllamaAdapter(ServerAdapter):
    text_only = True
    omits_bos = True
    conversions = frozenset(
        {
            "tool_key_order",
            "join_parts",
            "null_content",
            "reasoning_field",
            "empty_lists",
            "merge_consecutive",
        }
    )

    def equivalent(self, case: Case) -> Case | None:
        """Its API has no mode flags: a final assistant message is a prefill; any other wants an answer."""
        prefill = bool(case.messages) and case.messages[-1].get("role") == "assistant"
        askable = case.mode == ("prefill" if prefill else "answer") and case.add_generation_prompt != prefill
        if not askable or case.continue_final_message not in (False, True, "content"):
            return None
        return None if case.documents or case.chat_template_kwargs else super().equivalent(case)

    def prompt(self, case: Case) -> Outcome:
        request = encoded(case, "reasoning")
        body: dict[str, Json] = {key: request[key] for key in ("messages", "tools") if key in request}
        # A version that ignored the switch would generate, so that is kept to one token.
        body |= {"model": self._model, "max_tokens": 1, "_debug_render_only": True}
        text = self.server.ask(
            "/v1/chat/completions",
            body,
            lambda answer: prompt_text(answer["_debug_info"].get("rendered_template", "")),
        )
        return Outcome(text=text)

    @cached_property
    def _model(self) -> str:
        if self.server.model:
            return self.server.model
        names = self.server.require("/api/tags", None, lambda answer: [m["name"] for m in answer["models"]])
        return self.server.only_model(names)


@adapter("ollama:URL")
def _adapter(spec: Spec) -> OllamaAdapter:
    server = connect(spec)
    server.loads = True
    return OllamaAdapter(server)
