"""Whole conversations for a contract."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from hypothesis import strategies as st

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, Message, Mode, function_of
from chatfuzz.data.shapes import WAYS
from chatfuzz.strategies.media import make_documents, make_parts
from chatfuzz.strategies.recipes import from_recipe
from chatfuzz.strategies.text import make_text
from chatfuzz.strategies.tools import make_arguments, make_result, make_tool


@dataclass(frozen=True)
class Plan:
    """Which features a case may have. Cases that leave most out reach faults that the others would hide."""

    tools: bool = True
    reasoning: bool = True
    irregular: bool = True
    """Histories that do not alternate, among them those that the contract refuses."""
    shapes: bool = True
    extras: bool = True
    """Media and documents."""
    literals: bool = True
    mode: Mode | None = None
    plain_tools: bool = False
    """Every tool has one string parameter."""


def make_case(random: Random, contract: Contract, plan: Plan, literals: Sequence[str] = ()) -> Case:
    return _Writer(random, contract, plan, literals if plan.literals else ()).case()


class _Writer:
    def __init__(self, random: Random, contract: Contract, plan: Plan, literals: Sequence[str]) -> None:
        self.random = random
        self.chance = random.random
        self.contract = contract
        self.plan = plan
        self.literals = literals
        self.thinks = plan.reasoning and bool(contract.reasoning.field or contract.reasoning.inline)
        self.tools: list[Json] = []
        self.messages: list[Message] = []
        self.calls = 0

    def text(self) -> str:
        return make_text(self.random, literals=self.literals, blank=False)

    def content(self) -> str:
        return make_text(self.random, literals=self.literals)

    def case(self) -> Case:
        random, contract, plan = self.random, self.contract, self.plan
        if plan.tools and contract.tools.supported:
            self.tools = [
                make_tool(random, self.text, n, plan.plain_tools)
                for n in range(random.choice((1, 1, 1, 2, 2, 4)))
            ]
        if self.chance() > 0.55:
            self.messages.append(build.message("system", self.content()))
        rounds = random.choice((1, 1, 1, 2, 2, 3)) if self.chance() < 0.99 else random.randint(5, 14)
        for _ in range(rounds):
            self.exchange()
        case = self.ended()
        if self.tools and self.chance() < 0.9:
            case = case.replace(tools=self.tools)
        if plan.extras and contract.content.documents and self.chance() > 0.4:
            case = case.replace(documents=make_documents(random, self.text))
        if plan.reasoning and contract.reasoning.switch and self.chance() > 0.4:
            case = case.replace(chat_template_kwargs={contract.reasoning.switch: self.chance() > 0.5})
        if plan.shapes and self.chance() > 0.6:
            role = random.choice((None, None, "system", "user", "assistant", "tool"))
            shape, way = random.choice(WAYS)
            case = shape.made(case, way, role)
        return case

    def exchange(self) -> None:
        media = list(self.contract.content.media) if self.plan.extras else []
        content = (
            make_parts(self.random, self.text, media) if media and self.chance() > 0.6 else self.content()
        )
        earlier = [message for message in self.messages if message["role"] == "user"]
        repeat = earlier and self.chance() > 0.92
        self.messages.append(dict(earlier[-1]) if repeat else build.message("user", content))
        while self.tools and self.chance() > 0.5:
            self.tool_round()
        self.messages.append(self.assistant(self.content()))

    def assistant(self, text: str, calls: list[Json] | None = None) -> Message:
        reasoning = self.contract.reasoning
        message = build.message("assistant", text)
        if self.thinks and self.chance() > 0.4:
            thought = self.content()
            if reasoning.field and not (reasoning.inline and self.chance() > 0.8):
                message[reasoning.field] = thought
            else:
                message["content"] = inline_reasoning(self.contract, thought, text)
        return message | {"tool_calls": calls} if calls else message

    def tool_round(self) -> None:
        random, tools = self.random, self.contract.tools
        count = random.choice((1, 1, 1, 2, 2, 3, 5)) if tools.parallel or self.chance() > 0.97 else 1
        calls = []
        for _ in range(count):
            self.calls += 1
            tool = random.choice(self.tools)
            name = function_of(tool)["name"]
            form = build.call_id(tools.call_id, name, self.calls)
            if tools.call_id == "any" and self.chance() > 0.7:
                form = f"call_{random.getrandbits(96):024x}"
            calls.append(build.call(name, make_arguments(random, self.text, tool), form))
        self.messages.append(self.assistant(self.text() if self.chance() > 0.7 else "", calls))
        order = calls[::-1] if self.plan.irregular and self.chance() > 0.9 else calls
        self.messages += [build.result(call, make_result(random, self.text)) for call in order]

    def ended(self) -> Case:
        """Cut the history somewhere in its last exchange, and choose a mode that suits what is then last."""
        messages, mode = self.messages, self.plan.mode
        question = max(i for i, message in enumerate(messages) if message["role"] == "user")
        roll = self.chance()
        if mode != "prefill" and roll < 0.55:
            del messages[question + 1 if roll < 0.25 else -1 :]
        elif mode is None and roll < 0.6:
            del messages[self.random.randint(question + 1, len(messages)) :]
        if self.plan.irregular and mode != "prefill" and self.chance() > 0.4:
            self.disturb()
        last, roll = messages[-1], self.chance()
        if mode is None and last["role"] == "assistant":
            mode = "closed" if roll < 0.55 or "tool_calls" in last else "prefill" if roll < 0.92 else "answer"
        case = Case(messages).in_mode(mode or ("answer" if roll < 0.88 else "closed"))
        if case.mode == "prefill" and self.thinks and self.chance() > 0.5:
            return self.reasoning_prefill(case)
        return case

    def reasoning_prefill(self, case: Case) -> Case:
        reasoning = self.contract.reasoning
        if reasoning.field and self.chance() > 0.3:
            case.messages[-1] = build.message("assistant", "", **{reasoning.field: self.text()})
            return case.replace(continue_final_message=reasoning.field)
        case.messages[-1] = build.message("assistant", f"{reasoning.open}\n{self.text()}")
        return case

    def disturb(self) -> None:
        random, messages = self.random, self.messages
        roll = self.chance()
        if roll < 0.7:
            role = random.choice(("system", "system", "user", "assistant", "developer"))
            places = [
                i for i in range(len(messages) + 1) if i == len(messages) or messages[i]["role"] != "tool"
            ]
            messages.insert(random.choice(places), build.message(role, self.content()))
        elif roll < 0.8 and messages[0]["role"] == "system":
            messages[0]["role"] = "developer"
        elif len(messages) > 1:
            del messages[random.randrange(len(messages))]


def inline_reasoning(contract: Contract, thought: str, answer: str) -> str:
    return f"{contract.reasoning.open}\n{thought}\n{contract.reasoning.close}\n\n{answer}"


def cases(
    contract: Contract, plan: Plan | None = None, literals: Sequence[str] = ()
) -> st.SearchStrategy[Case]:
    """Any request that the plan allows, by default also ones that the contract refuses."""
    return from_recipe(lambda random: make_case(random, contract, plan or Plan(), literals))


def accepted_cases(contract: Contract, plan: Plan | None = None) -> st.SearchStrategy[Case]:
    """Requests that the contract accepts."""
    return cases(contract, plan).filter(lambda case: contract.refusal(case) is None)


def histories(contract: Contract) -> st.SearchStrategy[list[Message]]:
    """Accepted lists of plain messages: no tools, reasoning or media."""
    plan = Plan(tools=False, reasoning=False, shapes=False, extras=False)
    return accepted_cases(contract, plan).map(lambda case: case.messages)


def tool_rounds(contract: Contract) -> st.SearchStrategy[Case]:
    """Accepted requests with at least one call and its result."""
    rounds = accepted_cases(contract, Plan(irregular=False, shapes=False, mode="closed"))
    return rounds.filter(lambda case: any(message["role"] == "tool" for message in case.messages))


def prefills(contract: Contract) -> st.SearchStrategy[Case]:
    """Accepted requests that continue an answer or, where the family reasons, a thought."""
    return accepted_cases(contract, Plan(irregular=False, shapes=False, mode="prefill"))
