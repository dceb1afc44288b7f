"""The cases of a family's first snapshots: five on roles, three on tools, two on reasoning or prefill."""

from __future__ import annotations

from itertools import islice

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import call, call_id, message, result, tool
from chatfuzz.data.case import Case, Json
from chatfuzz.rendering.subject import Subject

ROUND_TRIP = "tools-get_weather-round-trip"

_SYSTEM = message("system", "Answer briefly.")
_ASK = message("user", "What is the capital of Kazakhstan?")
_ANSWER = message("assistant", "Astana.")
_AGAIN = message("user", "Ал ең үлкен қаласы ше?")


def first_snapshots(subject: Subject) -> dict[str, Case]:
    """The first of each group that the family accepts and renders, in its template's own wire shapes."""
    contract = subject.contract
    chosen: dict[str, Case] = {}
    for group, wanted in ((_roles(), 5), (_tools(contract), 3), (_endings(contract), 2)):
        renderings = ((name, subject.render(case)) for name, case in group.items())
        usable = (
            (name, rendering.canonical.case)
            for name, rendering in renderings
            # A round trip that does not render is pinned too, as failing.
            if name == ROUND_TRIP or (not rendering.refusal and isinstance(rendering.canonical.outcome, str))
        )
        chosen.update(islice(usable, wanted))
    return chosen


def _roles() -> dict[str, Case]:
    return {
        "roles-user": Case([_ASK]),
        "roles-system": Case([_SYSTEM, _ASK]),
        "roles-follow-up": Case([_ASK, _ANSWER, _AGAIN]),
        "roles-transcript": Case([_ASK, _ANSWER]).in_mode("closed"),
        "roles-two-users": Case([_ASK, _AGAIN]),
        "roles-late-system": Case([_ASK, _ANSWER, _SYSTEM, _AGAIN]),
        "roles-white-space": Case([message("user", " One.\n\nTwo.\n"), message("assistant", " Yes. "), _ASK]),
        "roles-long-transcript": Case([_ASK, _ANSWER, _AGAIN, message("assistant", "Алматы.")]).in_mode(
            "closed"
        ),
    }


def _tools(contract: Contract) -> dict[str, Case]:
    if not contract.tools.supported:
        return {}
    city = {"city": {"type": "string", "description": "The name of the city."}}
    tools = [tool("get_weather", "Get the current weather in a city.", city)]
    first, second = (
        call("get_weather", {"city": name}, call_id(contract.tools.call_id, "get_weather", number))
        for number, name in enumerate(("Алматы", "Астана"), 1)
    )

    def asking(question: str, *calls: Json) -> list[Json]:
        results = [result(one, f'{{"celsius": {21 + n}}}') for n, one in enumerate(calls)]
        return [message("user", question), message("assistant", "", tool_calls=list(calls)), *results]

    one = asking("What is the weather in Алматы?", first)
    return {
        ROUND_TRIP: Case(one, tools),
        "tools-offered": Case(one[:1], tools),
        "tools-parallel": Case(asking("Is Алматы warmer than Астана?", first, second), tools),
        "tools-follow-up": Case([*one, message("assistant", "It is 21 °C."), _ASK], tools),
        "tools-call": Case(one[:2], tools).in_mode("closed"),
    }


def _endings(contract: Contract) -> dict[str, Case]:
    reasoning, cases = contract.reasoning, {}
    thought = "The capital moved in 1997."
    if reasoning.field or reasoning.open:
        thinking = (
            {**_ANSWER, reasoning.field: thought}
            if reasoning.field
            else message("assistant", f"{reasoning.open}{thought}{reasoning.close}Astana.")
        )
        last = {**thinking, "content": thinking["content"].replace("Astana", "Алматы")}
        cases["reasoning-transcript"] = Case([_ASK, thinking, _AGAIN, last]).in_mode("closed")
    cases["prefill"] = Case([_ASK, message("assistant", "The capital is")]).in_mode("prefill")
    if reasoning.switch:
        cases["reasoning-off"] = Case([_ASK], chat_template_kwargs={reasoning.switch: False})
    later = [_ASK, _ANSWER, _AGAIN, message("assistant", '{"city":')]
    return cases | {"prefill-follow-up": Case(later).in_mode("prefill")}
