"""What a gateway really serves is sound, even where `expected` makes the same mistake as the gateway."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.compare.meant import has_orphan
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, function_of, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import fields_of, rewrite
from chatfuzz.data.situations import INSTRUCTIONS, answered_calls, last_user, leading_instructions
from chatfuzz.properties.adapter import adapter_of
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.balance import ends_in, imbalances, turn_markers
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import contains_any
from chatfuzz.serving.intent import NoRequest
from chatfuzz.serving.served import Served

_NAMED = (
    *(Damage.BOS_TWICE, Damage.BOS_ADDED, Damage.BOS_MISSING, Damage.EOS_APPENDED, Damage.HEADER_TWICE),
    *(Damage.TEXT_APPENDED, Damage.ANSWER_UNASKED, Damage.ANSWER_ASKED, Damage.PREFILL_CLOSED),
    *(Damage.PREFILL_DIFFERS, Damage.ROLE_PREFIX),
)
"""Diagnoses that already say what is wrong with the turn markers."""
_TAG = "zqtagxz"
_DISTINCT = 12
"""Characters by which a text is recognised."""


def served_of(rendering: Rendering) -> Served:
    adapter_of(rendering)
    served = rendering.shared(Served, lambda: Served(rendering))
    need(not served.parity.leaky, "the adapter keeps state between requests")
    need(all(d.damage is not Damage.OTHER_FORMAT for d in served.verdict.differences), "it is another format")
    return served


def about(served: Served, field: str, damage: Damage, message: str) -> Violation:
    prompt = served.reply.prompt
    return Violation(field, damage, message, actual=prompt, labels=("adapter", ""), path="adapter")


@invariant(given="accepted")
def expected_gives_a_request(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Nothing says what this request is meant to become, or the family does not accept what it becomes."""
    intent = rendering.subject.intent
    require(intent and intent.functions, "no `expected` is given")
    assert intent is not None
    need(isinstance(rendering.outcome, str), "the template gave no prompt")
    meant = intent.meant(rendering.case)
    if isinstance(meant, NoRequest):
        if not meant.deliberate:
            message = (
                f"`expected` gives no request to compare with: {meant.why} "
                "(If the gateway means to refuse this one, raise chatfuzz.expected.Refused.)"
            )
            kind = frozenset({meant.why.partition(":")[0]})
            yield Violation("expected", Damage.CRASHED, message, path="adapter", extent=kind)
        return
    becomes = rendering.variant(meant)
    refusal, outcome = becomes.refusal, becomes.canonical.outcome
    # A result without its call has a property of its own, if the gateway serves it.
    if refusal is not None and (refusal.situation != "orphan_result" or not isinstance(outcome, str)):
        message = f"`expected` makes a request that the contract refuses: {refusal}."
        yield Violation(refusal.situation, Damage.REFUSED, message, path="adapter")
    elif not isinstance(outcome, str):
        message = f"`expected` makes a request for which the template gives no prompt: {outcome.message}"
        yield Violation("expected", Damage.REFUSED, message, path="adapter")


def _markers_judged(rendering: Rendering) -> tuple[Served, bool]:
    """Also whether the prompt has to be read: the template's own is judged by other properties."""
    served = served_of(rendering)
    require(turn_markers(rendering.contract), "the contract declares no turn markers")
    if served.verdict.untouched:
        return served, False
    need(all(d.damage not in _NAMED for d in served.verdict.differences), "the comparison names its fault")
    own = [*served.parity.intent.own_markers, *turn_markers(rendering.contract), *rendering.contract.signs]
    need(not contains_any(_all_text(rendering.case), own), "the text itself holds markers")
    return served, True


def _all_text(case: Case) -> str:
    return case.key + "".join(map(text_of, case.messages))


def _flaws(rendering: Rendering, served: Served) -> set[tuple[str, Damage]]:
    """Beyond those that the template makes of a request of this shape, whatever its text."""
    flaws = imbalances(served.text, rendering.contract)
    for case in (served.verdict.meant or rendering.case, rendering.case):
        if flaws:
            flaws -= imbalances(served.view(rendering.variant(case).twin.case), rendering.contract)
    return flaws


@invariant(given="accepted")
def served_turns_balance(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The gateway cuts into a turn or writes markers itself, so the model cannot tell who speaks."""
    served, read = _markers_judged(rendering)
    for marker, damage in sorted(_flaws(rendering, served)) if read else ():
        if (marker, damage) != (_header(contract), Damage.OPENED_TWICE):
            yield about(
                served, "turn", damage, f"In the served prompt, the turn of {marker!r} {damage.message}."
            )


def _header(contract: Contract) -> str:
    return contract.turns.assistant.open.strip() if contract.turns.assistant else ""


@invariant(given="accepted")
def served_answer_starts_once(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The served prompt has no open assistant start, or two, so the model goes on with another turn."""
    adapter_of(rendering)
    header = _header(contract)
    require(header, "the format has no assistant header")
    need(rendering.case.mode != "closed", "no answer is asked for")
    served, read = _markers_judged(rendering)
    if not read:
        return
    if not ends_in(served.text, header, contract):
        if ends_in(served.view(rendering.case), header, contract):
            message = f"An answer is asked for, but the served prompt does not end in an open {header!r}."
            yield about(served, "assistant", Damage.START_MISSING, message)
    elif (header, Damage.OPENED_TWICE) in _flaws(rendering, served):
        yield about(
            served, "assistant", Damage.OPENED_TWICE, f"The served prompt has {header!r} twice in a row."
        )


def _lost(rendering: Rendering, served: Served, index: int) -> bool:
    """Whether a message is gone. A gateway may change its text, so a tag at both ends has to go too."""
    case = rendering.case
    text = text_of(case.messages[index]).strip()
    if served.verdict.untouched or served.text.count(text) >= served.view(case).count(text) > 0:
        return False
    tagged = rewrite(
        case,
        lambda f: f"{_TAG} {f.text} {_TAG}" if f.message == index and f.kind != "reasoning" else f.text,
    )
    if not text or _TAG not in served.view(tagged):
        return False
    if not isinstance(rendering.outcome, str) and not served.verdict.differences:
        # With no prompt for the request as it came, the template may be the one that loses it.
        meant = served.parity.intent.meant(tagged)
        return isinstance(meant, Case) and _TAG not in meant.key.lower()
    reply = served.parity.adapter.serve(tagged)
    return reply.refusal is None and _TAG not in served.parity.comparison.read(reply).lower()


@invariant(given="accepted")
def served_keeps_the_question(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The last user message does not reach the model, which answers something else."""
    served, index = served_of(rendering), last_user(rendering.case.messages)
    need(index >= 0 and text_of(rendering.case.messages[index]).strip(), "no user says anything")
    if _lost(rendering, served, index):
        yield about(served, "user", Damage.LOST, "The last user message is not in the served prompt.")


@invariant(given="accepted")
def served_keeps_the_system_prompt(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model works without its instructions, typically once a history is long enough to be trimmed."""
    served = served_of(rendering)
    meant, parity = served.verdict.meant, served.parity
    leading = leading_instructions(rendering.case.messages)
    own = () if parity.intent.promises.replaces_system else range(len(leading))
    need(own or parity.instructs, "there is no system prompt")
    if any(_lost(rendering, served, index) for index in own):
        message = (
            "The request's system prompt is not in the served prompt. "
            "If the gateway replaces it on purpose, declare replaces_system = true under [adapter]."
        )
        yield about(served, "system", Damage.LOST, message)
    elif parity.instructs and not served.verdict.differences and _uninstructed(meant):
        message = "The gateway adds a system prompt to the plainest request, but serves this one with none."
        yield about(served, "system", Damage.LOST, message)


def _uninstructed(case: Case | None) -> bool:
    return case is not None and all(message["role"] not in INSTRUCTIONS for message in case.messages)


def _orphans(case: Case, served: Served) -> bool:
    meant = served.verdict.meant
    if meant is not None and not served.verdict.differences:
        return has_orphan(meant.messages)
    whole = served.view(case)
    telling: dict[tuple[int, int], list[str]] = {}
    for field in fields_of(case):
        start = field.text.strip()[:_DISTINCT]
        if field.kind in ("argument", "result") and start.replace(" ", "").isalnum():
            place = field.message, field.group if field.kind == "argument" else 0
            telling.setdefault(place, []).extend([start] * (whole.count(start) == 1))
    for index, (caller, number) in answered_calls(case.messages).items():
        name = function_of(case.messages[caller]["tool_calls"][number])["name"]
        arguments = telling.get((caller, number))
        gone = arguments and not contains_any(served.text, arguments)
        shown = contains_any(served.text, telling.get((index, 0), ()))
        if gone and shown and served.text.count(name) < whole.count(name):
            return True
    return False


@invariant(given="accepted")
def served_results_have_calls(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model is shown a tool's result, but not the call that it answers."""
    served = served_of(rendering)
    need(any(message["role"] == "tool" for message in rendering.case.messages), "the case has no result")
    if not served.verdict.untouched and _orphans(rendering.case, served):
        yield about(
            served,
            "result",
            Damage.ORPHANED,
            f"A tool result in the served prompt {Damage.ORPHANED.message}.",
        )


@invariant(given="accepted")
def served_within_budget(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The prompt is longer than the gateway allows for, so the server refuses or cuts it."""
    intent = rendering.subject.intent
    budget = intent.promises.max_tokens if intent else None
    require(budget, "no token budget is declared")
    served = served_of(rendering)
    if budget is not None and len(served.ids) > budget:
        message = f"The served prompt has {len(served.ids):,} tokens, over the budget of {budget:,}."
        yield about(served, "prompt", Damage.OVER_BUDGET, message)
