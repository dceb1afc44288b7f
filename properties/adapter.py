"""A gateway or a server builds exactly the reference's prompt."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.serving import Adapter, Reply
from chatfuzz.properties.base import Unsupported, Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.serving.comparison import NO_TOKENIZER, REFUSED, Comparison


def _adapter(rendering: Rendering) -> Adapter:
    adapter = rendering.subject.adapter
    if adapter is None or adapter.engine:
        raise Unsupported("there is no adapter")
    return adapter


def prompt_of(reply: Reply) -> str | list[int] | None:
    return reply.text if reply.ids is None else reply.ids


def differences(rendering: Rendering, adapter: Adapter, name: str) -> Iterator[Violation]:
    """One violation for each cause that sets the adapter's prompt apart from the reference's."""
    comparison = Comparison.of(adapter, rendering.subject)
    require(comparison.comparable, NO_TOKENIZER)
    verdict = comparison.verdict(rendering)
    for fault in verdict.faults:
        if fault.damage == REFUSED:
            message = f"{name} refuses a case that the template and the contract accept: {fault.detail}"
            yield Violation("request", fault.damage, message, path=name)
        else:
            yield Violation(
                "prompt",
                fault.damage,
                f"{fault.damage}: {fault.detail}. {comparison.measures(verdict, name)}",
                actual=prompt_of(verdict.reply),
                expected=prompt_of(verdict.expected),
                labels=(name, "reference"),
                path=name,
            )


@invariant(given="accepted")
def adapter_equals_reference(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model is served a prompt other than the one it was trained and evaluated on, and nothing raises."""
    yield from differences(rendering, _adapter(rendering), "adapter")


@invariant(given="any")
def adapter_refuses_alike(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A conversation that the format cannot hold is repaired in silence, so its caller never learns of it."""
    adapter = _adapter(rendering)
    need(rendering.refusal is not None, "the contract accepts the case")
    verdict = Comparison.of(adapter, rendering.subject).verdict(rendering)
    if verdict.refusal is not None:
        message = f"the adapter builds a prompt for a case that must be refused ({verdict.refusal})"
        actual = prompt_of(verdict.reply)
        # Choosing between two flags loses no text, and some gateways do it on purpose.
        flags = rendering.refusal is not None and rendering.refusal.situation == "conflicting_modes"
        yield Violation(
            "flags" if flags else "request",
            "accepted",
            message,
            "warning" if flags else None,
            actual=actual,
            labels=("adapter", ""),
            path="adapter",
        )


@invariant(given="any")
def adapter_keeps_no_state(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """One caller's text, tools or settings reach another caller's prompt."""
    leak = Comparison.of(_adapter(rendering), rendering.subject).verdict(rendering).leak
    if leak is not None:
        yield Violation(
            "request",
            leak.fault.damage,
            f"{leak.fault.damage}: {leak.fault.detail}",
            actual=prompt_of(leak.after),
            expected=prompt_of(leak.before),
            labels=("afterwards", "alone"),
            path="adapter",
        )
