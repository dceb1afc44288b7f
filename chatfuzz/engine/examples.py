"""Choose a layout's examples: the requests that no seam describes and that each show something new."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

from chatfuzz.contracts.schema import Example
from chatfuzz.data import build
from chatfuzz.data.case import REASONING_FIELDS, Case, Json, arguments_of, calls_of, function_of
from chatfuzz.data.fields import with_arguments
from chatfuzz.engine.judge import violations
from chatfuzz.engine.texts import with_placeholders
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.content import text_intact
from chatfuzz.properties.equal_shapes import equal_shapes_render_alike
from chatfuzz.properties.roles import messages_kept
from chatfuzz.properties.tool_calls import arguments_read_back, calls_kept
from chatfuzz.rendering.effects import effect_of, lost_fields, plain_counterpart
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import MARKER
from chatfuzz.strategies.probes import template_probes
from chatfuzz.strategies.sweeps import argument_samples, schema_samples
from chatfuzz.strategies.transitions import irregular_histories, writer

MOST_EXAMPLES = 300
_OWN_FAULTS = (equal_shapes_render_alike, arguments_read_back, text_intact, calls_kept, messages_kept)
_OMISSIONS = {"unnamed_result", "no_call_id", "bare_function", "no_arguments"}
_SHOWN_BY_JSON = {"option", "bare_function", "schema_extra", "no_description", "no_parameters"}


def examples_of(subject: Subject, fixed: Iterable[Case]) -> list[Example]:
    contract = subject.contract
    small = (case for case in fixed if len(case.messages) <= 6 and len(case.key) <= 1500)
    candidates = chain(
        _rich(subject), small, irregular_histories(contract), template_probes(contract, subject.analysis)
    )
    renderings = (subject.render(_short(case, subject)) for case in candidates)
    return [
        Example(
            case=rendering.case.key,
            effect=effect_of(rendering),
            anywhere=_holds_anywhere(rendering),
            lost=len(lost_fields(rendering)),
        )
        for rendering in islice(_telling(filter(_is_sound, renderings)), MOST_EXAMPLES)
    ]


def _holds_anywhere(rendering: Rendering) -> bool:
    """Whether the effect is the same after histories of two other lengths."""
    case = rendering.case
    if len(case.messages) > 6 or lost_fields(rendering):
        return False
    longer = (rendering.variant(build.lengthened(case, count)) for count in (4, 11))
    return all(effect_of(other) == effect_of(rendering) for other in longer)


def _telling(renderings: Iterable[Rendering]) -> Iterator[Rendering]:
    seen: set[object] = set()
    for options, group in groupby(renderings, key=_options):
        # An argument that does something is recorded also where it does nothing.
        for batch in [list(group)] if options else ([rendering] for rendering in group):
            failures = (r.outcome.line for r in batch if isinstance(r.outcome, Failure))
            # That a template does without a name or an id is worth recording, although nothing changes.
            bare = batch[0].features & _OMISSIONS
            effects = (*map(effect_of, batch), *failures, bare)
            if effects not in seen and (bare or any(map(_has_effect, batch))):
                seen.add(effects)
                yield from batch


def _options(rendering: Rendering) -> str:
    given = rendering.case.chat_template_kwargs
    return json.dumps(given) if "option" in rendering.features else ""


def _short(case: Case, subject: Subject) -> Case:
    twin = subject.render(case).twin
    if twin.switched or twin.inline:
        return case
    return with_placeholders(
        case, subject.contract.tools.call_id, lambda f: bool(f.text.strip()), distinct=True
    )


def _is_sound(rendering: Rendering) -> bool:
    """A defect must not be recorded as the right wording. One that every such case has says nothing here."""
    if _depends_on_the_library(rendering):
        return False
    if isinstance(rendering.outcome, Failure):
        return rendering.outcome.kind == "refused"
    if rendering.refusal is not None or not rendering.features.isdisjoint({"option", "extra_key"}):
        return True
    plain = plain_counterpart(rendering)
    return all(len(violations(prop, rendering)) <= len(violations(prop, plain)) for prop in _OWN_FAULTS)


def _depends_on_the_library(rendering: Rendering) -> bool:
    """transformers 4 and 5 hand these to a template differently, and a contract must hold under both."""
    case = rendering.case
    nulls = any(value is None for message in case.messages for value in message.values())
    unread = {*REASONING_FIELDS} - {rendering.contract.reasoning.field}
    aliases = any(not unread.isdisjoint(message) for message in case.messages)
    return nulls or aliases or isinstance(case.continue_final_message, str)


def _has_effect(rendering: Rendering) -> bool:
    if isinstance(rendering.outcome, Failure) or rendering.refusal is not None:
        return True
    case = rendering.case
    if rendering.contract.tools.schemas == "json" and case.tools and len(case.messages) == 1:
        constructs = rendering.features - {"tools"}
        if constructs and constructs.isdisjoint(_SHOWN_BY_JSON | {"system_only", "empty"}):
            return False  # A schema in JSON is read back whole.
    try:
        text, plain = rendering.located.text, plain_counterpart(rendering).located.text
    except NotApplicable:
        return False
    # A switch that the template only passes on has no effect.
    for message in rendering.twin.case.messages:
        if isinstance(content := message.get("content"), str) and (first := MARKER.search(content)):
            text = text.replace(content, first[0])
    return MARKER.sub("", text) != MARKER.sub("", plain)


def _rich(subject: Subject) -> Iterator[Case]:
    """Every kind of parameter and value at once, in a long history: their spelling must not depend on it."""
    contract = subject.contract
    if not contract.tools.supported:
        return
    write = writer(contract)

    def members(samples: Iterable[Case], take: int) -> dict[str, Json]:
        sound = (case for case in samples if _is_sound(subject.render(case)))
        found = (
            (function_of(case.tools[0]).get("parameters") or {}).get("properties") or {}
            if case.tools
            else arguments_of(calls_of(case.messages[1])[0])
            for case in sound
            if isinstance(subject.render(case).canonical.outcome, str)
        )
        values = [mapping["k1"] for mapping in found if "k1" in mapping][:take]
        return {f"k{number}": value for number, value in enumerate(values, 10)}

    properties = members(schema_samples(write), 40 if contract.tools.schemas != "json" else 3)
    arguments = members(argument_samples(write), 20)
    system = "system " if contract.roles.system.policy != "refuse" else ""
    case = write(f"{system}{'user assistant ' * 6}user call result assistant user")
    messages = [
        {
            **m,
            "tool_calls": [with_arguments(c, arguments) for c in calls_of(m)],
        }
        if calls_of(m)
        else m
        for m in case.messages
    ]
    tool = build.tool("f1", "D1", properties, list(properties)[::2])
    case = case.replace(messages=messages, tools=[build.plain_tool(2), tool])
    yield case
    if contract.tools.schemas != "json":
        yield case.replace(messages=messages[-5:-2], add_generation_prompt=False)
