"""mistral-common, a vendor's own implementation of its format, which uses no template."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.data.case import Case
from chatfuzz.data.errors import MissingExtra, ServingError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.serving.clients.wire import decoded, encoded
from chatfuzz.serving.messages import describe
from chatfuzz.serving.registry import adapter
from chatfuzz.serving.specs import Spec


class MistralCommonAdapter(Adapter):
    engine = True
    conversions = frozenset(
        {"tool_key_order", "tool_defaults", "join_parts", "null_content", "empty_lists", "merge_consecutive"}
    )

    def __init__(self, label: str, file: Path) -> None:
        try:
            from mistral_common.protocol.instruct.request import ChatCompletionRequest
            from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
        except ImportError:
            raise MissingExtra("mistral-common", "mistral") from None
        self.label = label
        self._request = ChatCompletionRequest.from_openai
        try:
            self._tokenizer = MistralTokenizer.from_file(file)
        except Exception as error:
            raise ServingError(
                f"{file}: mistral-common cannot load it ({describe(error)}). "
                "Give the model's tekken.json or tokenizer.model.vN, under that name."
            ) from error

    def equivalent(self, case: Case) -> Case | None:
        """Its validator is stricter than templates are, and what it turns down has no prompt to compare."""
        return decoded(case) if self.serve(case).ids is not None else None

    def serve(self, case: Case) -> Outcome:
        plain = decoded(case) is not None and not (case.documents or case.chat_template_kwargs)
        if not plain or case.mode == "closed" or case.continue_final_message not in (False, True, "content"):
            return Outcome(refusal="mistral-common has no way to ask for this case")
        body = encoded(case)
        try:
            request = self._request(
                body["messages"], body.get("tools"), continue_final_message=case.mode == "prefill"
            )
            return Outcome(ids=self._tokenizer.encode_chat_completion(request).tokens)
        except Exception as error:
            return Outcome(refusal=describe(error))


@adapter("mistral-common:FILE")
def _adapter(spec: Spec) -> MistralCommonAdapter:
    return MistralCommonAdapter(spec.text, spec.file)
