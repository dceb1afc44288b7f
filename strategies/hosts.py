"""Small conversations that have every kind of field, and ways to put text and values into them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json, Message
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite, with_arguments
from chatfuzz.strategies.transitions import with_content, writer


class Hosts:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.write = writer(contract)
        self.think = "think+" if contract.reasoning.field else ""
        self.system = "system " if contract.roles.system.policy != "refuse" else ""
        self.calls = contract.tools.supported
        think = self.think
        self.chat = self.accepted(f"system user assistant user {think}assistant")
        """A closed transcript."""
        if contract.content.documents:
            self.chat = self.chat.replace(documents=[{"title": "H1", "text": "B1"}])
        self.agent = self.accepted(
            f"tools system user assistant user assistant+call result {think}call result"
            if self.calls
            else "system user assistant user"
        )
        """A request for an answer, after two rounds of calls if the family has tools."""
        self.both = (self.chat, self.agent)
        self.brief = (
            self.accepted(f"tools system user {think}assistant+call result") if self.calls else self.agent
        )
        """Each kind of field once."""

    def accepted(self, outline: str) -> Case:
        """Without what the family refuses, so that the rest is still tried."""
        plainer = outline.replace(" assistant+call result ", " ").replace("assistant+call", "call")
        options = (self.write(text) for o in (outline, plainer) for text in (o, o.replace("system ", "")))
        return next((case for case in options if self.contract.refusal(case) is None), self.write("user"))

    def calling(self, arguments: Json, tool: Json = None) -> Case:
        """A call with these arguments and its result. The tool, if one is given, is called `f1`."""
        case = self.write("user call result", tools=tool and [tool])
        return with_content(
            case, 1, "", tool_calls=[with_arguments(case.messages[1]["tool_calls"][0], arguments)]
        )

    def loop(self, calls: Iterable[tuple[str, Json, str]], ids: Sequence[str] = ()) -> Case:
        """A question, and a round for each name, arguments and result. `ids` apply where any id will do."""
        form = self.contract.tools.call_id
        messages: list[Message] = [build.message("user", "U1")]
        tools: dict[str, Json] = {}
        for number, (name, arguments, result) in enumerate(calls):
            own = ids[number % len(ids)] if ids and form == "any" else None
            call = build.call(name, arguments, own or build.call_id(form, name, number + 1))
            messages += [build.message("assistant", "", tool_calls=[call]), build.result(call, result)]
            tool = tool_with(arguments, name)
            untyped = build.tool(name, "D1", {key: {"description": "P1"} for key in arguments})
            tools[name] = tool if tools.get(name, tool) == tool else untyped
        return Case(messages, list(tools.values()))

    def dialogue(self, texts: Sequence[str]) -> Case:
        """Each text as a question, as its answer and the reasoning, and as an argument and a result."""
        turn = f"{self.think}call result " * self.calls + f"{self.think}assistant "
        case = self.write("tools " * self.calls + f"user {turn}" * len(texts))
        each = len(case.messages) // len(texts)

        def fill(field: Field) -> str:
            kept = field.kind in NAME_KINDS or not field.text or field.message < 0
            return field.text if kept else texts[field.message // each]

        return rewrite(case, fill)


def tool_with(arguments: Mapping[str, Json], name: str = "f1") -> Json:
    """A tool that these arguments fit."""

    def node(value: Json) -> Json:
        if isinstance(value, dict):
            members = {key: node(member) | {"description": "P1"} for key, member in value.items()}
            return {"type": "object", "properties": members, "required": list(value)}
        return {"type": _TYPES[type(value)]}

    return build.tool(name, "D1", node(arguments)["properties"])


_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", type(None): "null"}


def filled(host: Case, pattern: str, insert: str = "", keep: Collection[str] = ()) -> Case:
    """In the pattern, `{}` is each field's own text and `@` is `insert`. Names and empty fields stay.

    So do the kinds of field in `keep`.
    """

    def fill(field: Field) -> str:
        if field.kind in NAME_KINDS or field.kind in keep or not field.text:
            return field.text
        return insert.join(piece.replace("{}", field.text) for piece in pattern.split("@"))

    return rewrite(host, fill)
