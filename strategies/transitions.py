"""The fixed cases that every run begins with: each role and mode transition, smallest first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json
from chatfuzz.data.fields import without
from chatfuzz.data.shapes import SHAPES
from chatfuzz.strategies.conversations import inline_reasoning

Write = Callable[..., Case]

_HISTORIES = """
user | user assistant | system user | user assistant user | system user assistant | system user assistant user
user assistant user assistant | system | developer user | user user | assistant user | user system
system system user | user assistant assistant user | user assistant system user | system developer user
user assistant developer user | system assistant user | user assistant user user
user assistant user assistant user
"""
_TOOLS = """
tools user | tools system user | tools user call | tools user call result | tools user call result assistant
user call result | tools user assistant+call result | tools user call+call result result
tools tools user assistant user
tools user call result call result | tools user call result user | tools user call user
tools system user assistant+call result assistant user
tools user call+call result result assistant user call result
"""
_IRREGULAR = """
assistant user assistant | user assistant assistant | system system user assistant user
system user system user
system user user assistant | user assistant system | developer user assistant user | system developer: user
"""
_IRREGULAR_TOOLS = """
tools system | tools system system user | tools user system user | tools assistant user | tools user user
tools user call call result | tools user assistant call result | tools user call+call result user
tools user call result system assistant | tools user call result assistant: user | tools user call assistant
"""
_REASONING = "user think+assistant | user think+assistant user | user think+assistant user think+assistant"
_REASONING_TOOLS = """
tools user think+call result | tools user think+call result think+assistant
tools user think+call result think+assistant user | tools user think+assistant+call result
"""


def writer(contract: Contract) -> Write:
    """`build.conversation` with the contract's call ids and reasoning field."""
    return partial(build.conversation, ids=contract.tools.call_id, reasoning=contract.reasoning.field)


def with_content(case: Case, index: int, content: Json, **keys: Json) -> Case:
    messages = list(case.messages)
    messages[index] = {**messages[index], "content": content, **keys}
    return case.replace(messages=messages)


def matrix(contract: Contract) -> list[Case]:
    """It includes transitions that the contract refuses: templates and adapters must refuse them too."""
    write = writer(contract)
    cases = [*_roles(write), *_content(write, contract), *_reasoning(write, contract)]
    cases += _tools(write) if contract.tools.supported else [write("tools user"), write("user call result")]
    cases += [write("result user"), write("user result"), write("user narrator user")]
    cases.append(write("user assistant", "prefill", add_generation_prompt=True))
    return sorted(cases, key=_size)


def _size(case: Case) -> float:
    """A fault shows best on a request with a question, so a lone system message comes later."""
    asks = any(message["role"] == "user" for message in case.messages)
    return len(case.messages) + (case.tools is not None) + (0 if asks else 1.5)


def irregular_histories(contract: Contract) -> Iterator[Case]:
    """More of the histories that do not alternate or have an empty message, than the matrix has room for."""
    write = writer(contract)
    outlines = _IRREGULAR + _IRREGULAR_TOOLS * contract.tools.supported
    yield from _each(write, outlines)
    if contract.reasoning.field:
        thinking = (
            o.replace("call", "think+call", 1).replace(" assistant ", " think+assistant ")
            for o in outlines.split("\n")
        )
        yield from _each(write, "\n".join(thinking) + "user think | user think user")
    yield from (write(outline, "closed") for outline in ("system: user", "user user", "system system user"))
    for outline in ("user assistant", *["tools user call"] * contract.tools.supported):
        yield write(outline, "answer")


def _each(write: Write, outlines: str) -> Iterator[Case]:
    return (write(outline) for outline in outlines.replace("\n", "|").split("|") if outline.strip())


def _roles(write: Write) -> Iterator[Case]:
    yield from _each(write, _HISTORIES)
    yield write("user", "closed")
    yield write("user system", "closed")
    yield write("user assistant user", "closed")
    yield write("user assistant", "answer")
    yield write("user assistant", "prefill")
    yield write("system user assistant user assistant", "prefill")


def _content(write: Write, contract: Contract) -> Iterator[Case]:
    yield from _each(write, "user: | system: user | user assistant: user")
    yield SHAPES["parts"].made(write("user"))
    yield SHAPES["parts"].made(write("system user assistant user"))
    yield SHAPES["empty_calls"].made(write("user assistant user"))
    if contract.content.documents:
        yield write("user", documents=[{"title": "H1", "text": "B1"}])
        yield write(
            "system user assistant user", documents=[{"title": f"H{n}", "text": f"B{n}"} for n in (1, 2)]
        )
    for kind in contract.content.media:
        part, text = {"type": kind}, {"type": "text", "text": "U1"}
        yield with_content(write("user"), 0, [part, text])
        yield with_content(write("user assistant user"), 2, [part, text, part])


def _tools(write: Write) -> Iterator[Case]:
    yield from _each(write, _TOOLS)
    yield write("tools user call result", "closed")
    yield write("tools user call result assistant", "prefill")
    case = write("tools user call result")
    yield from (SHAPES[name].made(case) for name in ("null", "arguments"))
    # The OpenAI form: a result names its call by id alone.
    yield case.replace(messages=[without(message, "name") for message in case.messages])
    yield with_content(write("tools user call result"), 2, "")


def _reasoning(write: Write, contract: Contract) -> Iterator[Case]:
    reasoning = contract.reasoning
    switches = [{reasoning.switch: value} for value in (True, False)] if reasoning.switch else []
    for switch in switches:
        for outline in (
            "user",
            "system user assistant user",
            *["tools user call result"] * contract.tools.supported,
        ):
            yield write(outline, chat_template_kwargs=switch)
    if reasoning.field:
        yield from _each(write, _REASONING + _REASONING_TOOLS * contract.tools.supported)
        yield write("user think+assistant", "prefill")
        yield write("user think", continue_final_message=reasoning.field)
        yield with_content(write("user assistant"), 1, "A1", **{reasoning.field: ""})
    if reasoning.open and reasoning.close:
        for switch in [{}, *switches[:1]]:
            prefill = write("user assistant", "prefill", chat_template_kwargs=switch)
            yield with_content(prefill, 1, f"{reasoning.open}\nT1")
    if reasoning.inline:
        for outline in ("user assistant", "user assistant user"):
            yield with_content(write(outline), 1, inline_reasoning(contract, "T1", "A1"))
            between = f"{_block(contract, 'T1')}A1{_block(contract, 'T2')}A2"
            yield from (with_content(write(outline), 1, lead + between) for lead in ("", "A3"))
        for space in ("", "\n"):
            text = f"{_block(contract, f'{space}T1{space}')}{space}A1"
            yield with_content(write("user assistant", "prefill"), 1, text)


def _block(contract: Contract, thought: str) -> str:
    return contract.reasoning.open + thought + contract.reasoning.close
