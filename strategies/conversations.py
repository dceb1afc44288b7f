"""Whole conversations for a contract."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from hypothesis import strategies as st

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, Message, Mode, function_of
from chatfuzz.data.fields import with_function
from chatfuzz.data.shapes import WAYS
from chatfuzz.strategies.media import documents, media_parts
from chatfuzz.strategies.text import Text, texts
from chatfuzz.strategies.tools import Use, id_forms, tool_results, tool_uses
from chatfuzz.strategies.values import tool_names

MOST_MESSAGES = 400


@dataclass(frozen=True)
class Plan:
    """Which features a case may have. Cases that leave most out reach faults that the others would hide."""

    tools: bool = True
    reasoning: bool = True
    irregular: bool = True
    """Histories that do not alternate, among them those that the contract refuses."""
    shapes: bool = True
    """Other wire shapes, and `name` on messages."""
    extras: bool = True
    """Media and documents."""
    literals: bool = True
    mode: Mode | None = None


@dataclass(frozen=True, eq=False)
class Material:
    """What conversations are made of. A run draws a stock of each once, and then only picks from it."""

    content: Text
    """The text of a message, which may be blank."""
    text: Text
    """Text that is never blank."""
    uses: st.SearchStrategy[Use]
    results: Text
    ids: Text

    @classmethod
    def of(cls, literals: Sequence[str] = ()) -> Material:
        text = texts(literals=literals, blank=False)
        return cls(texts(literals=literals), text, tool_uses(text), tool_results(text), id_forms())


@cache
def _pick(*options: Json) -> st.SearchStrategy[Json]:
    """Shrinks towards the first. An option is as likely as it is often listed."""
    return st.sampled_from(options)


@cache
def _one_in(count: int) -> st.SearchStrategy[bool]:
    return st.sampled_from([*[False] * (count - 1), True])


_STEPS = (*["skip"] * 4, *["chat"] * 4, *["round"] * 6, "stray", "stray", "again")
_ENDINGS: dict[Mode | None, tuple[str, ...]] = {
    None: (
        *["ask"] * 7,
        *["closed"] * 3,
        "prefill",
        "prefill",
        "thought",
        "flag_off",
        "cut",
        "cut",
        "answered",
    ),
    "answer": (*["ask"] * 7, "answered"),
    "closed": ("flag_off", "closed", "closed", "cut"),
    "prefill": ("prefill", "thought"),
}


@dataclass(frozen=True, eq=False)
class _Writer:
    """Draws the parts of a case. Until `_with_calls`, a call is a `Use` and a result has a `place`."""

    contract: Contract
    plan: Plan
    material: Material

    @property
    def thinks(self) -> bool:
        return self.plan.reasoning and bool(self.contract.reasoning.field or self.contract.reasoning.inline)

    @property
    def calls(self) -> bool:
        return self.plan.tools and self.contract.tools.supported

    def user(self, draw: st.DrawFn) -> Message:
        media = list(self.contract.content.media) if self.plan.extras else []
        if len(media) > 0 and draw(_one_in(3)):
            return build.message("user", draw(media_parts(*media, text=self.material.text)))
        return build.message("user", draw(self.material.content))

    def assistant(self, draw: st.DrawFn, text: str) -> Message:
        reasoning = self.contract.reasoning
        place = draw(_pick("none", "none", "field", "field", "inline")) if self.thinks else "none"
        if place == "none":
            return build.message("assistant", text)
        thought = draw(self.material.content)
        if reasoning.field and not (place == "inline" and reasoning.inline):
            return build.message("assistant", text, **{reasoning.field: thought})
        return build.message("assistant", inline_reasoning(self.contract, thought, text))

    def tool_round(self, draw: st.DrawFn) -> list[Message]:
        parallel = self.contract.tools.parallel or (self.plan.irregular and draw(_one_in(16)))
        drawn = draw(st.lists(_exchange(self.material), min_size=1, max_size=3 if parallel else 1))
        if not (exchanges := list(filter(None, drawn))):
            return []
        message = self.assistant(draw, draw(self.material.text) if draw(_one_in(3)) else "")
        results = [build.message("tool", text, place=place) for place, (_, text) in enumerate(exchanges)]
        if len(results) > 1 and self.plan.irregular and draw(_one_in(4)):
            results.reverse()
        return [message | {"tool_calls": [use for use, _ in exchanges]}, *results]

    def ended(self, draw: st.DrawFn, messages: list[Message]) -> Case:
        ending, reasoning = draw(_pick(*_ENDINGS[self.plan.mode])), self.contract.reasoning
        if ending in ("ask", "flag_off"):
            return Case(messages, add_generation_prompt=ending == "ask")
        if ending == "cut":
            kept = messages[:-1] if messages[-1]["role"] == "tool" else messages
            return Case(kept, add_generation_prompt=False)
        if ending == "thought" and self.thinks:
            thought = draw(self.material.text)
            if reasoning.field and not draw(_one_in(3)):
                last = build.message("assistant", "", **{reasoning.field: thought})
                return Case([*messages, last], None, None, False, reasoning.field)
            last = build.message("assistant", f"{reasoning.open}\n{thought}")
        else:
            last = self.assistant(draw, draw(self.material.content))
        modes: dict[str, Mode] = {"closed": "closed", "answered": "answer"}
        return Case([*messages, last]).in_mode(modes.get(ending, "prefill"))


@st.composite
def _exchange(draw: st.DrawFn, material: Material) -> tuple[Use, str] | None:
    return (
        None
        if draw(_pick("skip", "call", "call")) == "skip"
        else (draw(material.uses), draw(material.results))
    )


@st.composite
def _step(draw: st.DrawFn, writer: _Writer, kinds: tuple[str, ...]) -> list[Message] | int:
    """The next messages, or how often to repeat the last ones.

    A step needs nothing from the others, and its simplest form is no message at all. So Hypothesis takes out
    any of them in one move. The calls of a round are drawn likewise.
    """
    kind = draw(_pick(*kinds))
    if kind == "skip":
        return []
    if kind == "round" and writer.calls:
        return writer.tool_round(draw)
    if kind == "again":
        return int(draw(_pick(*[1] * 16, *[2] * 8, 3, 3, 3, 8, 8, 8, 20, 150)))
    if kind == "stray" and writer.plan.irregular:
        role = draw(_pick("user", "assistant", "system", "system", "developer", *["tool"] * writer.calls))
        if role == "tool":
            return writer.tool_round(draw)[:-1]
        return [build.message(role, draw(writer.material.content))]
    return [writer.assistant(draw, draw(writer.material.content)), writer.user(draw)]


@st.composite
def _cases(draw: st.DrawFn, writer: _Writer, steps: st.SearchStrategy[list[list[Message] | int]]) -> Case:
    contract, plan, material = writer.contract, writer.plan, writer.material
    openings = [*[""] * 9, *["system"] * 7]
    openings += ["developer", "assistant", "system system", "system assistant"] * plan.irregular
    messages = [build.message(role, draw(material.content)) for role in draw(_pick(*openings)).split()]
    messages.append(writer.user(draw))
    latest: list[Message] = []
    for step in draw(steps):
        latest = latest if isinstance(step, int) else step
        messages += latest * (min(step, MOST_MESSAGES // len(messages)) if isinstance(step, int) else 1)
    case = writer.ended(draw, messages)
    if writer.calls:
        case = _with_calls(draw, writer, case)
    if plan.extras and contract.content.documents and draw(_one_in(2)):
        case = case.replace(documents=draw(documents(material.text)))
    if plan.reasoning and contract.reasoning.switch and (switch := draw(_pick("", "on", "off"))):
        case = case.replace(chat_template_kwargs={contract.reasoning.switch: switch == "on"})
    if plan.shapes and draw(_one_in(8)):
        name = draw(tool_names())
        case = case.replace(messages=[m | {"name": m.get("name", name)} for m in case.messages])
    if plan.shapes and draw(_one_in(3)):
        role = draw(_pick(None, None, "system", "user", "assistant", "tool"))
        shape, way = draw(_pick(*WAYS))
        case = shape.made(case, way, role)
    return case


def _with_calls(draw: st.DrawFn, writer: _Writer, case: Case) -> Case:
    """Give each call an id and its result that id, and offer the tools that are called and a few more."""
    form = writer.contract.tools.call_id
    own_form = draw(writer.material.ids) if form == "any" and draw(_one_in(3)) else None
    tools: dict[str, Json] = {}
    count = 0

    def offered(tool: Json) -> str:
        name = function_of(tool)["name"]
        while tools.setdefault(name, tool) != tool:
            name = f"{name[:60]}_{len(tools)}"
            tool = with_function(tool, function_of(tool) | {"name": name})
        return str(name)

    def call(use: Use) -> Json:
        nonlocal count
        count += 1
        name = offered(use.tool)
        return build.call(
            name, use.arguments, own_form.format(count) if own_form else build.call_id(form, name, count)
        )

    messages, calls = [], []
    for message in case.messages:
        if "tool_calls" in message:
            calls = [call(use) for use in message["tool_calls"]]
            message = message | {"tool_calls": calls}
        messages.append(
            build.result(calls[message["place"]], message["content"]) if "place" in message else message
        )
    more = draw(_pick(0, 0, 0, 0, 1, 1, 1, 2, 3, None))
    for _ in range(more or 0):
        offered(draw(writer.material.uses).tool)
    return case.replace(messages=messages, tools=list(tools.values()) if tools and more is not None else None)


def inline_reasoning(contract: Contract, thought: str, answer: str) -> str:
    return f"{contract.reasoning.open}\n{thought}\n{contract.reasoning.close}\n\n{answer}"


def cases(
    contract: Contract,
    plan: Plan | None = None,
    literals: Sequence[str] = (),
    *,
    material: Material | None = None,
) -> st.SearchStrategy[Case]:
    """Any request that the plan allows, by default also ones that the contract refuses.

    Shrinks towards one user message that asks for an answer: each turn, call and feature can go by itself.
    """
    plan = plan or Plan()
    writer = _Writer(contract, plan, material or Material.of(literals if plan.literals else ()))
    return _cases(writer, st.lists(_step(writer, _STEPS), max_size=4))


def accepted_cases(contract: Contract, plan: Plan | None = None) -> st.SearchStrategy[Case]:
    """Requests that the contract accepts. Shrinks as `cases` does."""
    return cases(contract, plan).filter(lambda case: contract.refusal(case) is None)


def histories(contract: Contract) -> st.SearchStrategy[list[Message]]:
    """Accepted lists of plain messages: no tools, reasoning or media. Shrinks towards one user message."""
    plan = Plan(tools=False, reasoning=False, shapes=False, extras=False)
    return accepted_cases(contract, plan).map(lambda case: case.messages)


def tool_rounds(contract: Contract) -> st.SearchStrategy[Case]:
    """Accepted requests with a call and its result. Shrinks towards those two after a question."""
    if not contract.tools.supported:
        raise ValueError(
            "tool_rounds needs a family with tools, and this one has no `supported = true` in [tools]"
        )

    def has_round(case: Case) -> bool:
        return any(message["role"] == "tool" for message in case.messages) and contract.refusal(case) is None

    writer = _Writer(contract, Plan(irregular=False, shapes=False, mode="closed"), Material.of())
    steps = st.lists(_step(writer, ("skip", "chat", *["round"] * 6)), min_size=1, max_size=3)
    return _cases(writer, steps).filter(has_round)


def prefills(contract: Contract) -> st.SearchStrategy[Case]:
    """Accepted requests that continue an answer or, where the family reasons, a thought.

    Shrinks towards a question and the start of its answer.
    """
    return accepted_cases(contract, Plan(irregular=False, shapes=False, mode="prefill"))
