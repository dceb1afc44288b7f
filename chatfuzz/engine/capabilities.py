"""What a contract declares, in a few words each, for reports."""

from __future__ import annotations

from typing import get_args

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.situations import Situation


def capabilities_of(contract: Contract) -> dict[str, str]:
    tools, reasoning, content = contract.tools, contract.reasoning, contract.content
    found = {"tools": "no", "reasoning": "no"}
    if tools.supported:
        syntax = "" if tools.syntax == "unknown" else f", {tools.syntax.replace('_', '-')} arguments"
        found["tools"] = f"yes{syntax}"
        found["parallel calls"] = "yes" if tools.parallel else "refused"
        if tools.call_id != "any":
            found["call ids"] = tools.call_id.replace("_", " ")
    if reasoning.field or reasoning.open:
        found["reasoning"] = f"in {reasoning.field}" if reasoning.field else "inline"
        if reasoning.drop:
            found["reasoning dropped"] = ", ".join(place.replace("_", " ") for place in reasoning.drop)
    if reasoning.switch:
        found["thinking switch"] = reasoning.switch
    if contract.generation.flag == "no_effect":
        found["generation prompt"] = "no effect"
    if content.media:
        found["media"] = ", ".join(content.media)
    if content.documents:
        found["documents"] = "yes"
    if content.trim:
        found["trims"] = ", ".join(content.trim)
    words = {"merge": "merged", "move": "moved", "refuse": "refused", "convert": "left to the server"}
    for situation in get_args(Situation):
        if word := words.get(contract.roles.rule(situation).policy):
            found[situation.replace("_", " ")] = word
    return found
