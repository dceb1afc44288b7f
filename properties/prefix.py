"""A conversation's prompt only grows."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, need, need_tokenizer
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.rendering import Rendering


def _earlier(rendering: Rendering) -> Rendering:
    """The request that asked for the last answer in this one."""
    case = rendering.case
    need(case.mode != "prefill", "a message is continued")
    index = max((i for i, message in enumerate(case.messages) if message["role"] == "assistant"), default=0)
    need(index and case.messages[index - 1]["role"] in ("user", "tool"), "the case has no earlier answer")
    earlier = rendering.variant(case.replace(messages=case.messages[:index], add_generation_prompt=True))
    need(earlier.refusal is None, "the earlier request is refused")
    return earlier


@invariant(severity="warning", every=4)
def prompt_is_a_prefix(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A rewritten prefix empties the server's cache on every turn, and training differs from inference."""
    earlier = _earlier(rendering)
    after, before = rendering.frame, earlier.frame
    if after.text.startswith(before.text):
        return
    fields = rendering.twin.fields
    need(all(field.kind != "reasoning" for field in fields), "earlier reasoning may be dropped")
    need(rendering.features.isdisjoint({"late_system", "text_beside_call"}), "text may be moved or dropped")
    need(
        "system" not in rendering.features or contract.roles.system.policy != "move", "the system text moves"
    )
    char = shared_length(after.text, before.text)
    if before.anchors and char >= before.anchors[-1].end:
        damage, message = (
            Damage.ANSWER_START,
            "A finished answer does not start with the prompt that asked for it.",
        )
    else:
        damage, message = Damage.HISTORY, "A later turn rewrites the text of earlier ones."
    yield Violation("prefix", damage, message, expected=earlier.text, labels=("later", "earlier"))


@invariant(severity="warning", every=16, tokenizes=True)
def ids_are_a_prefix(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The answer's first characters merge with the header's last token, which the model never saw."""
    need_tokenizer(rendering)
    earlier = _earlier(rendering)
    need(rendering.text.startswith(earlier.text), "the text is no prefix")
    need("empty" not in rendering.features, "a message is blank")
    if rendering.ids[: len(earlier.ids)] != earlier.ids:
        message = "The earlier prompt is a prefix of this one as text, but not as IDs."
        yield Violation(
            "prefix",
            Damage.IDS,
            message,
            actual=rendering.ids,
            expected=earlier.ids,
            labels=("later", "earlier"),
        )
