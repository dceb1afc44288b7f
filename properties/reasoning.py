"""Reasoning stays inside its block, and the answer outside."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import conversation
from chatfuzz.data.case import calls_of, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.situations import reasoning_place
from chatfuzz.inference.atoms import is_pair
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of
from chatfuzz.rendering.twin import any_of


@dataclass
class _Block:
    start: int
    end: int | None = None
    reopened: bool = False
    closed_again: bool = False


def _blocks(located: Located) -> list[_Block]:
    """The reasoning blocks of the assistant's turns. A system prompt may name the markers freely."""
    reasoning, turn = located.contract.reasoning, located.contract.turns.assistant
    require(reasoning.open and reasoning.close, "the format has no reasoning markers")
    header = turn.open.strip() if turn else ""
    text = located.text
    user = next((anchor for anchor in located.anchors if anchor.kind == "user"), None)
    need(user and located.case.messages[0]["role"] != "assistant", "no user message comes first")
    start = max((a.end for a in located.anchors if a.message < 0), default=0)
    start = max(start, user.end if user else 0)
    start = max(start, text.find(header, start))
    blocks: list[_Block] = []
    for match in any_of((reasoning.open, reasoning.close)).finditer(text, start):
        pending = blocks[-1] if blocks and blocks[-1].end is None else None
        if match[0] == reasoning.close and pending:
            pending.end = match.start()
        elif match[0] == reasoning.close and blocks:
            since = text[blocks[-1].end : match.start()]
            blocks[-1].closed_again |= since.strip() == reasoning.close
        elif match[0] == reasoning.open and pending:
            pending.reopened = True
        elif match[0] == reasoning.open:
            blocks.append(_Block(match.start()))
    return [_Block(start, start), *blocks]


@invariant()
def reasoning_balanced(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Parsers split at the markers: an answer inside a block is hidden, and reasoning outside one leaks."""
    located = rendering.frame
    case, reasoning = located.case, contract.reasoning
    beginning, *blocks = _blocks(located)
    as_reasoning = contract.tools.text_beside_call == "reasoning"
    unclosed = []
    for anchor in located.anchors:
        if anchor.start < beginning.start or located.shown[anchor.number][0] is not anchor:
            continue
        latest = bisect_left(blocks, anchor.start, key=lambda block: block.start) - 1
        inside = latest >= 0 and anchor.start < (blocks[latest].end or len(located.text))
        if anchor.kind == "reasoning" and not inside:
            message = f"Reasoning stands outside {reasoning.open!r} and {reasoning.close!r}."
            yield Violation(
                "reasoning", Damage.OUTSIDE_BLOCK, message, at=anchor.message, twin_char=anchor.start
            )
        elif inside and anchor.kind in ("assistant", "call_name", "user", "result"):
            if anchor.kind == "assistant" and as_reasoning and calls_of(case.messages[anchor.message]):
                continue
            if case.mode == "prefill" and anchor.message == len(case.messages) - 1 and not reasoning.field:
                continue  # With no field for it, a prefill is how reasoning is continued.
            unclosed.append(blocks[latest])
            message = f"A block opened with {reasoning.open!r} is not closed before the text that follows it."
            yield Violation("reasoning", Damage.UNCLOSED, message, at=anchor.message, twin_char=anchor.start)
    for block in blocks:
        if block.closed_again and not rendering.twin.inline:
            message = f"{reasoning.close!r} is written twice for one block."
            yield Violation("reasoning", Damage.CLOSED_TWICE, message, twin_char=block.end)
        if block.reopened and block not in unclosed and not rendering.twin.inline:
            message = f"{reasoning.open!r} is written twice for one block."
            yield Violation("reasoning", Damage.OPENED_TWICE, message, twin_char=block.start)


@invariant()
def reasoning_prefill_stays_open(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """After a closed block the model takes its thinking for done, and the begun thought for its answer."""
    case, reasoning = rendering.case, contract.reasoning
    require(reasoning.open and reasoning.close, "the format has no reasoning markers")
    need(case.mode == "prefill", "no message is continued")
    last = case.messages[-1]
    text = text_of(last)
    need(text.strip() != reasoning.open, "the prefill is empty")
    # A channel's header is no block that a caller can open inside the content.
    writable = reasoning.inline or is_pair(reasoning.open, reasoning.close)
    inline = writable and (
        text.startswith(reasoning.open) and text.count(reasoning.open) == 1 and reasoning.close not in text
    )
    need(
        case.continue_final_message == reasoning.field or (inline and len(last) == 2),
        "no reasoning is continued",
    )
    need(case.chat_template_kwargs.get(reasoning.switch or "", True), "thinking is switched off")
    need(not reasoning.switch or case.chat_template_kwargs or _thinks_unasked(rendering), "thinking is off")
    located = rendering.located
    index = len(case.messages) - 1
    need(index in located.by_message and not rendering.twin.switched, "the prefill is empty")
    need(index - 1 in located.by_message and case.messages[index - 1]["role"] == "user", "no user asks")
    turn = located.text[max(anchor.end for anchor in located.anchors if anchor.message != index) :]
    opened = turn.count(reasoning.open) + (inline and not rendering.twin.inline)
    header = contract.turns.assistant.open.strip() if contract.turns.assistant else ""
    opened -= turn.partition(header)[0].count(reasoning.open) if header in turn and header else 0
    if opened > 1:
        message = (
            f"The template writes a block of its own before the prefill, so {reasoning.open!r} stands twice."
        )
        yield Violation("reasoning", Damage.OPENED_TWICE, message, at=index)
    elif not opened or reasoning.close in turn.rpartition(reasoning.open)[2]:
        yield Violation(
            "reasoning", Damage.CLOSED, "The continued reasoning is not in an open block.", at=index
        )


def _thinks_unasked(rendering: Rendering) -> bool:
    asked = rendering.case.replace(
        messages=rendering.case.messages[:-1] or [{"role": "user", "content": "U1"}]
    )
    asked = asked.in_mode("answer")
    off = asked.replace(chat_template_kwargs={rendering.contract.reasoning.switch: False})
    return rendering.variant(asked).outcome != rendering.variant(off).outcome


@invariant()
def reasoning_kept_as_declared(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Dropped reasoning breaks a tool loop's train of thought; kept reasoning fills the context."""
    reasoning = contract.reasoning
    require(reasoning.field, "the family has no reasoning field")
    fields = [(n, field) for n, field in enumerate(rendering.twin.fields) if field.kind == "reasoning"]
    need(fields, "the case has no reasoning")
    located, messages = rendering.frame, rendering.case.messages
    options = rendering.case.chat_template_kwargs
    # Retention is declared for the default. Turning thinking on may keep more, but never less.
    other = options and options != {reasoning.switch: True}
    for number, field in fields:
        shown = located.shown.get(number, ())
        place = reasoning_place(messages, field.message)
        where = f"The reasoning at index {field.message} ({place.replace('_', ' ')})"
        if len(shown) > 1:
            yield Violation("reasoning", Damage.DUPLICATED, f"{where} is shown twice.", at=field.message)
        elif other or rendering.subject.inferred or not _is_probed(rendering, field.message):
            continue
        elif not shown and place in reasoning.keep:
            yield Violation(
                "reasoning", Damage.LOST, f"{where} is dropped, but declared kept.", at=field.message
            )
        elif shown and place in reasoning.drop and not options:
            message = f"{where} is shown, but declared dropped."
            yield Violation("reasoning", Damage.KEPT, message, at=field.message, twin_char=shown[0].start)


def _is_probed(rendering: Rendering, index: int) -> bool:
    """Retention is declared for a field in a regular history that is not being asked for a second answer."""
    irregular = {"answer_after_assistant", "late_system", "consecutive_assistant", "assistant_first", "empty"}
    irregular |= {"unanswered_call", "user_after_result"}
    contract = rendering.contract
    if contract.tools.text_beside_call == "reasoning":
        irregular.add("text_beside_call")
    return contract.reasoning.field in rendering.case.messages[index] and rendering.features.isdisjoint(
        irregular
    )


@invariant()
def thinking_switch_works(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model thinks when told not to, and spends the caller's tokens; or it is kept from thinking."""
    case, reasoning = rendering.case, contract.reasoning
    require(reasoning.switch, "the family has no thinking switch")
    value = case.chat_template_kwargs.get(str(reasoning.switch))
    need(isinstance(value, bool), "the switch is not set")
    last = case.messages[-1]["role"]
    opens = last == "user" or (last == "tool" and contract.generation.starts_after_result)
    need(case.mode == "answer" and opens, "no new answer is opened")
    located = rendering.frame
    spans = structure_of(located).spans
    need(last == "user" or (spans and spans[-1].role == "assistant"), "no new answer is opened")
    other = case.replace(chat_template_kwargs={**case.chat_template_kwargs, reasoning.switch: not value})
    opposite = rendering.variant(other).located
    if opposite.text == located.text:
        replaced = rendering.features & {"system", "developer", "tools", "documents", "results"}
        sure = not replaced or (
            _acts_on_the_answer(rendering) and (last == "user" or not rendering.subject.inferred)
        )
        message = f"{reasoning.switch} changes nothing."
        yield Violation("reasoning", Damage.SWITCH_IGNORED, message, None if sure else "warning")
    elif reasoning.open and reasoning.close and value:
        on, off = located.text.rstrip(), opposite.text.rstrip()
        if (on.endswith(reasoning.close) and not off.endswith(reasoning.close)) or (
            off.endswith(reasoning.open) and not on.endswith(reasoning.open)
        ):
            yield Violation(
                "reasoning", Damage.SWITCH_INVERTED, f"{reasoning.switch} works the wrong way round."
            )


def _acts_on_the_answer(rendering: Rendering) -> bool:
    """Otherwise the switch chooses a default system prompt, which the caller's own may replace on purpose."""
    switch = rendering.contract.reasoning.switch
    cases = (conversation("user", chat_template_kwargs={switch: value}) for value in (True, False))
    return len({rendering.variant(case).located.glue[-1] for case in cases}) > 1
