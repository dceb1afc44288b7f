"""A contract for a template that nobody has described."""

from __future__ import annotations

from contextlib import suppress

from chatfuzz.contracts.contract import Contract
from chatfuzz.inference import content, reasoning, roles, tokens, tools, turns
from chatfuzz.inference.prober import Prober, Stopped
from chatfuzz.loading.analysis import analyse_parsed
from chatfuzz.loading.internals import parsed_trees
from chatfuzz.loading.reference import Reference
from chatfuzz.rendering.subject import Subject

# Each step may use what the earlier ones have learnt.
_STEPS = (
    content.infer_form,
    tools.infer_tools,
    reasoning.infer_reasoning,
    turns.infer_turns,
    tools.infer_tool_turn,
    roles.infer_roles,
    content.infer_content,
    tokens.infer_tokens,
    content.infer_switches,
)


def infer(reference: Reference) -> tuple[Subject, list[str]]:
    """A subject with the inferred contract, and notes on what the probes left open."""
    probing = Subject(reference, Contract(), inferred=True)
    prober = Prober(probing)
    with suppress(Stopped), parsed_trees(analyse_parsed):
        for step in _STEPS:
            step(prober)
    return probing.under(prober.contract, inferred=True), prober.notes
