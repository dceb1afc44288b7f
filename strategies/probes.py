"""Cases made from a template's own switches, arguments, message keys and roles.

No general rule says what a template should do with these. They reach its rarer branches, and tell two
templates apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import REASONING_FIELDS, Case, Json, function_of
from chatfuzz.data.fields import with_function, without
from chatfuzz.data.situations import ROLES
from chatfuzz.loading.analysis import Analysis
from chatfuzz.strategies.conversations import inline_reasoning
from chatfuzz.strategies.transitions import Write, with_content, writer

_MOST = 12
_STANDARD = frozenset(
    [
        "role",
        "content",
        "tool_calls",
        "tool_call_id",
        "function",
        "arguments",
        "id",
        "type",
        "text",
        "description",
        "parameters",
        "properties",
        "required",
        "enum",
        "default",
        "anyOf",
        "oneOf",
        "nullable",
        "title",
        "first",
        "last",
        "index",
        "index0",
        "revindex",
        "revindex0",
        "length",
        "previtem",
        "nextitem",
    ]
).union(REASONING_FIELDS, dir(str), dir(dict), dir(list))
_TYPES = frozenset(["text", "function", "string", "number", "integer", "boolean", "array", "object", "null"])


def template_probes(contract: Contract, analysis: Analysis) -> Iterator[Case]:
    write = writer(contract)
    system = "system " if contract.roles.system.policy != "refuse" else ""
    think = "think+" if contract.reasoning.field else ""
    outlines = ["user", f"{system}user {think}assistant user", f"{system}user {think}assistant"]
    if contract.tools.supported:
        outlines += [f"tools {system}user {think}call result {think}assistant user", "tools user call result"]
    hosts = [write(outline) for outline in outlines]
    yield from _switches(write, contract, system)
    yield from _arguments(hosts, contract, analysis)
    yield from _keys(hosts, analysis)
    yield from _parts(write, contract, analysis, system)
    roles = [role for role in analysis.keys.get("role", ()) if isinstance(role, str) and role not in ROLES]
    for role in roles[:_MOST]:
        for outline in ("user user", "user assistant user user"):
            case = write(outline)
            place = 0 if len(case.messages) == 2 else 2
            yield with_content(case, place, "N1", role=role)
    if contract.tools.supported:
        yield from _tool_forms(write)


def _switches(write: Write, contract: Contract, system: str) -> Iterator[Case]:
    switches = contract.switches[:_MOST]
    texts = [text for s in switches for text in (f"X1 {s}", f"{s}\nX1", f"X1\n{s}\n\nX2", s)]
    texts += [f"{first}X1{second}" for first, second in permutations(switches[:5], 2)]
    if contract.reasoning.inline:
        block = inline_reasoning(contract, "T1", "A1")
        texts += [
            block,
            f"X1{block}",
            block + block,
            f"{block} \n",
            inline_reasoning(contract, "\n T1 \n", " A1"),
        ]
    think = "think+" if contract.reasoning.field else ""
    places = [
        (f"user {think}assistant user", 2),
        ("user assistant user", 1),
        ("user assistant", 1),
        ("user", 0),
    ]
    if system:
        places += [("system user assistant user", 0)]
    if contract.tools.supported:
        places += [("tools user call result", 2), ("tools user call result", 1)]
        places += [("tools system user", 0)] if system else []
    for outline, index in places:
        for text in texts:
            yield with_content(write(outline), index, text)


def _guesses(constants: list[Json]) -> list[Json]:
    return [*constants[:6], True, False, "some text", 3, *([constants[:6]] if constants else [])]


def _arguments(hosts: list[Case], contract: Contract, analysis: Analysis) -> Iterator[Case]:
    switch = contract.reasoning.switch
    for name, constants in list(analysis.variables.items())[: 2 * _MOST]:
        values = [None, *constants] if name == switch else [*_guesses(constants), ["some", "text"]]
        if "tool" in name:
            values += [[build.plain_tool()], sorted(analysis.compared - _TYPES - set(ROLES))[:_MOST]]
        for value in values:
            for host in hosts:
                yield host.replace(chat_template_kwargs={name: value})
            if switch and name != switch:
                yield from (
                    hosts[1].replace(chat_template_kwargs={name: value, switch: on}) for on in (True, False)
                )


def _keys(hosts: list[Case], analysis: Analysis) -> Iterator[Case]:
    host = hosts[-2]
    places = {message["role"]: index for index, message in reversed(list(enumerate(host.messages)))}
    keys = [key for key in analysis.keys if key not in _STANDARD and key not in analysis.state]
    for key in keys[: 2 * _MOST]:
        for value in (*analysis.keys[key][:3], "some text", True):
            for index in places.values():
                yield with_content(host, index, host.messages[index]["content"], **{key: value})


def _parts(write: Write, contract: Contract, analysis: Analysis, system: str) -> Iterator[Case]:
    kinds = [kind for kind in analysis.keys.get("type", ()) if isinstance(kind, str) and kind not in _TYPES]
    text = {"type": "text", "text": "X1"}
    parts: list[Json] = [{"type": kind, kind: "some text"} for kind in kinds[:_MOST]]
    contents = [[text, {"type": "text", "text": "X2"}], [text, {"type": "other"}]]
    contents += [content for part in parts for content in ([part, text], [text, part, part])]
    places = [("user", 0), ("user assistant user", 1), *([("system user", 0)] if system else [])]
    if contract.tools.supported:
        places.append(("tools user call result", 2))
    for outline, index in places:
        for content in contents:
            yield with_content(write(outline), index, content)
    if parts:
        for options in ({}, *({name: True} for name in list(analysis.variables)[:_MOST])):
            case = with_content(write("user assistant user", chat_template_kwargs=options), 0, [*parts, text])
            yield with_content(case, 2, [text, *parts])


def _tool_forms(write: Write) -> Iterator[Case]:
    case = write("tools user call result")
    call, result = case.messages[1]["tool_calls"][0], case.messages[2]
    yield case.replace(tools=[function_of(tool) for tool in case.tools or ()])
    for other in (
        function_of(call),
        without(call, "id"),
        with_function(call, {"name": "f1"}),
    ):
        yield with_content(case, 1, "", tool_calls=[other])
    for key in ("name", "tool_call_id"):
        yield case.replace(messages=[*case.messages[:2], without(result, key)])


def null_probes(contract: Contract) -> Iterator[Case]:
    """Clients send null for whatever they leave out, and libraries and servers disagree on what it means."""
    write = writer(contract)
    for host in (write("system user assistant user"), write("tools user call result assistant")):
        for index, message in enumerate(host.messages):
            yield with_content(host, index, None)
            for key in ("tool_calls", "name", contract.reasoning.field or REASONING_FIELDS[0]):
                yield with_content(host, index, message["content"], **{key: None})


def generous(contract: Contract, analysis: Analysis) -> Contract:
    """What a template does with a feature that it only half supports can change too."""
    read = [name for name in REASONING_FIELDS if name in analysis.keys]
    field = contract.reasoning.field or (read[0] if read else None)
    return (
        contract.having("tools", supported=True)
        .having("reasoning", field=field)
        .having("content", documents=True)
    )
