"""The model is told about its tools, in full."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import function_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import SCHEMA_KINDS, Field, with_function
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.properties.damage import damage_in
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.schemas import read_schema

_SCALAR_TYPE = re.compile(r'"(string|integer|number|boolean)"')
_PYTHON_TYPES = re.compile(r"\['(string|integer|number|boolean|null)'", re.IGNORECASE)
_KEY = r"(?:type|name|description|properties|title|text|zq\d+xz)"
_NOT_JSON = {
    Damage.PYTHON_REPR: re.compile(rf"(?:\{{|, )'{_KEY}': ['{{\[]|(?<!\w)\['zq\d+xz'[,\]]"),
    Damage.ESCAPED_TWICE: re.compile(rf'\\"{_KEY}\\": ?[\\{{\[]|"\\"zq\d+xz\\""|"\[\\"zq'),
}
_WORDS = {
    "tool_description": "description of a tool",
    "parameter": "parameter",
    "parameter_description": "description of a parameter",
    "choice": "enum value",
}


def _lost(rendering: Rendering) -> list[Field]:
    shown, fields = rendering.frame.shown, enumerate(rendering.twin.fields)
    return [field for number, field in fields if field.kind in SCHEMA_KINDS and number not in shown]


def _need_tools(rendering: Rendering) -> None:
    require(rendering.contract.tools.supported, "the family has no tool support")
    need(rendering.case.tools, "the case has no tools")


@invariant()
def schemas_shown(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model cannot call a tool, or fill a parameter, that it was never told about."""
    _need_tools(rendering)
    lost = _lost(rendering)
    for group in sorted({field.group for field in lost}):
        own = [field for field in lost if field.group == group]
        if own[0].kind == "tool_name":
            yield Violation(
                "tool", Damage.LOST, f"The tool {own[0].text!r} is silently left out of the prompt."
            )
            continue
        # What is lost with its parameter is no second fault.
        depth = min((field.depth for field in own if field.kind == "parameter"), default=None)
        for field in own:
            if depth is None or field.kind in ("parameter", "tool_description") or field.depth < depth:
                message = f"The {_WORDS[field.kind]} {field.text[:60]!r} is silently left out of the schema."
                yield Violation("nested_schema" if field.depth else field.kind, Damage.LOST, message)


@invariant()
def schemas_in_order(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Models favour tools and documents by their place, and a cached prefix holds only for one order."""
    case = rendering.case
    need(
        len(case.tools or ()) > 1 or len(case.documents or ()) > 1,
        "the case lists at most one tool or document",
    )
    anchors = rendering.frame.by_message.get(-1, ())
    for kind, name in (("tool_name", "tool"), ("document", "document")):
        groups = list(dict.fromkeys(anchor.group for anchor in anchors if anchor.kind == kind))
        if groups != sorted(groups):
            yield Violation(name, Damage.REORDERED, f"The {name}s are not shown in the order given.")


@invariant()
def schema_text_intact(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A name or a description changes on its way, or renaming a parameter changes more than its name."""
    _need_tools(rendering)
    return damage_in(rendering, SCHEMA_KINDS)


@invariant()
def schemas_read_back(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Types, required parameters and limits are lost, so the model's arguments fail validation."""
    _need_tools(rendering)
    require(contract.tools.schemas == "json", "schemas are not written as JSON")
    located = rendering.frame
    incomplete = {field.group for field in _lost(rendering)}
    need(len(incomplete) < len(located.case.tools or ()), "a part of each schema is lost")
    for group, tool in enumerate(located.case.tools or ()):
        if group in incomplete:
            continue
        given = function_of(tool).get("parameters")
        found = read_schema(located, group)
        if given and given.get("properties") and (found is None or found.get("parameters") != given):
            damage, verb = (
                (Damage.ALTERED, "differ from those given")
                if found
                else (Damage.MALFORMED, "are not valid JSON")
            )
            yield Violation("schema", damage, f"The tool's parameters, as the prompt has them, {verb}.")


@invariant()
def schema_types_survive(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model is not told a parameter's type, or only in Python's words, and guesses at arguments."""
    _need_tools(rendering)
    require(contract.tools.schemas != "json", "schemas are written as JSON, and read back whole")
    located, tools = rendering.frame, rendering.located.case.tools or []
    function = function_of(tools[0])
    properties = (function.get("parameters") or {}).get("properties")
    need(
        len(tools) == 1 and isinstance(properties, dict) and len(properties) == 1, "it has several parameters"
    )
    need(not _lost(rendering), "a part of the schema is lost")
    given = json.dumps(properties)
    if _PYTHON_TYPES.search(located.text) and "'type': " not in located.text:
        yield Violation("type", Damage.PYTHON_REPR, "A list of types is written as Python prints it.")
    elif (
        rendering.features.isdisjoint({"enum", "schema_extra"})
        and (other := _SCALAR_TYPE.sub(_other_type, given)) != given
    ):
        changed = {**function, "parameters": {**function["parameters"], "properties": json.loads(other)}}
        variant = rendering.variant(located.case.replace(tools=[with_function(tools[0], changed)]))
        if variant.outcome == located.text:
            yield Violation(
                "type", Damage.LOST, "The parameter's type is not in the prompt: another gives the same."
            )


def _other_type(match: re.Match[str]) -> str:
    return '"string"' if match[0] == '"boolean"' else '"boolean"'


@invariant()
def schemas_are_encoded_once(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model is shown Python's quotes, or a backslash before each, and writes its calls that way."""
    need(rendering.case.tools or rendering.case.documents, "the case has no tools or documents")
    located = rendering.frame
    for anchor in located.by_message.get(-1, ())[:1]:
        # What precedes the first field may be an example of the template's own.
        start, end = max(anchor.start - 20, 0), located.by_message[-1][-1].end + 80
        following = (a.start for a in located.anchors if a.message >= 0 and a.start > anchor.start)
        for damage, pattern in _NOT_JSON.items():
            if match := pattern.search(located.text, start, min(end, next(following, end))):
                field = "schema" if anchor.kind in SCHEMA_KINDS else "document"
                yield Violation(field, damage, f"The {field} {damage.message}.", twin_char=match.start())


@invariant(once=True)
def tool_template_chosen(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """transformers picks the template for tools by the name `tool_use`; under another, they are ignored."""
    subject = rendering.subject
    templates = subject.bundle.templates
    require(len(templates) > 1, "there is a single template")
    case = rendering.case.replace(tools=[build.plain_tool(7)])
    chosen = subject.reference.render(case)
    if isinstance(chosen, str) and "D7" in chosen:
        return
    for name, template in templates.items():
        other = subject.reference.apply(case, tokenize=False, chat_template=template)
        if isinstance(other, str) and "D7" in other:
            message = (
                f"Only the template named {name!r} shows tools, but it is not chosen when they are given."
            )
            yield Violation("template", Damage.NOT_CHOSEN, message)
