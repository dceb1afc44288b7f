"""A gateway or a server builds exactly the reference's prompt."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.serving import Adapter
from chatfuzz.properties.base import Unsupported, Violation, invariant, need
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.serving.parity import Parity


def adapter_of(rendering: Rendering) -> Adapter:
    adapter = rendering.subject.adapter
    if adapter is None or adapter.engine:
        raise Unsupported("there is no adapter")
    return adapter


def differences(rendering: Rendering, adapter: Adapter, name: str) -> Iterator[Violation]:
    """One violation for each cause that sets the adapter's prompt apart from the reference's."""
    parity = Parity.of(adapter, rendering.subject)
    verdict = parity.verdict(rendering)
    need(not verdict.uncompared, verdict.uncompared)
    for found in {difference.label: difference for difference in verdict.differences}.values():
        if found.damage is Damage.REFUSED:
            message = (
                f"{name} refuses a case that the template and the contract accept: {verdict.reply.refusal}"
            )
            yield Violation("request", found.damage, message, path=name, extent=found.extent)
        elif found.damage is Damage.ACCEPTED:
            message = f"{name} builds a prompt for a case that `expected` refuses: {found.detail}"
            yield Violation("request", found.damage, message, actual=verdict.reply.prompt, path=name)
        else:
            yield Violation(
                "prompt",
                found.label,
                f"{found.sentence}. {parity.measures(verdict, name)}",
                actual=verdict.reply.prompt,
                expected=verdict.expected.prompt,
                labels=(name, "reference"),
                path=name,
                extent=found.extent,
            )


@invariant(given="accepted", compares=True)
def adapter_equals_reference(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model is served a prompt other than the one it was trained and evaluated on, and nothing raises."""
    yield from differences(rendering, adapter_of(rendering), "adapter")


@invariant(given="any")
def adapter_refuses_alike(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A conversation that the format cannot hold is repaired in silence, so its caller never learns of it."""
    adapter = adapter_of(rendering)
    need(rendering.refusal is not None, "the contract accepts the case")
    verdict = Parity.of(adapter, rendering.subject).verdict(rendering)
    if verdict.refusal is not None:
        message = f"the adapter builds a prompt for a case that must be refused ({verdict.refusal})"
        actual = verdict.reply.prompt
        # Choosing between two flags loses no text, and some gateways do it on purpose.
        flags = rendering.refusal is not None and rendering.refusal.situation == "conflicting_modes"
        yield Violation(
            "flags" if flags else "request",
            Damage.ACCEPTED,
            message,
            "warning" if flags else None,
            actual=actual,
            labels=("adapter", ""),
            path="adapter",
        )


@invariant(given="any")
def adapter_keeps_no_state(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """One caller's text, tools or settings reach another caller's prompt."""
    leak = Parity.of(adapter_of(rendering), rendering.subject).leak(rendering)
    if leak is not None:
        yield Violation(
            "request",
            Damage.STATE,
            leak.difference.sentence,
            actual=leak.after.prompt,
            expected=leak.before.prompt,
            labels=("afterwards", "alone"),
            extent=leak.difference.extent,
            path="adapter",
        )
