"""Short ways to write the parts of a case."""

from __future__ import annotations

from chatfuzz.data.case import Case, Json, Message, Mode, function_of
from chatfuzz.data.situations import INSTRUCTIONS


def message(role: str, content: Json, **keys: Json) -> Message:
    return {"role": role, "content": content, **keys}


def call(name: str, arguments: Json, id: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def result(answered: Json, content: Json) -> Message:
    return message("tool", content, tool_call_id=answered["id"], name=function_of(answered)["name"])


def tool(name: str, description: str, properties: dict[str, Json], required: list[str] | None = None) -> Json:
    """A tool whose parameters are all required, unless `required` says otherwise."""
    parameters = {
        "type": "object",
        "properties": properties,
        "required": list(properties) if required is None else required,
    }
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def plain_tool(number: int = 1) -> Json:
    """The least special tool there is: one required, described string."""
    return tool(f"f{number}", f"D{number}", {"k1": {"type": "string", "description": f"P{number}"}})


def call_id(form: str, name: str, number: int) -> str:
    """An id in a contract's form. Nine letters and digits also suit a family that takes any."""
    return f"functions.{name}:{number - 1}" if form == "name_and_index" else f"call{number:05d}"


def conversation(
    outline: str, mode: Mode | None = None, *, ids: str = "any", reasoning: str | None = None, **changes: Json
) -> Case:
    """A case from an outline such as `tools system user think+call result assistant`.

    A word is a role, `result`, `tools`, or an assistant message's parts joined with `+`: `think`, `assistant`
    (its text) and any number of `call`. `role:` is a message with empty text. The mode is by default a closed
    transcript after an assistant message, and a new answer after any other.
    """
    counts: dict[str, int] = {}

    def text(letter: str) -> str:
        counts[letter] = counts.get(letter, 0) + 1
        return f"{letter}{counts[letter]}"

    messages: list[Message] = []
    tools: list[Json] = []
    waiting: list[Json] = []
    for word in outline.split():
        parts = word.split("+")
        if word == "tools":
            tools.append(plain_tool(len(tools) + 1))
        elif word == "result":
            messages.append(
                result(waiting.pop(0) if waiting else call("f1", {}, call_id(ids, "f1", 1)), text("R"))
            )
        elif word.endswith(":"):
            messages.append(message(word[:-1], ""))
        elif {"assistant", "think", "call"}.isdisjoint(parts):
            messages.append(message(word, text("S" if word == "developer" else word[0].upper())))
        else:
            new = message("assistant", text("A") if "assistant" in parts else "")
            if "think" in parts:
                new[reasoning or "reasoning_content"] = text("T")
            values = [text("V") for part in parts if part == "call"]
            waiting = [call("f1", {"k1": value}, call_id(ids, "f1", int(value[1:]))) for value in values]
            messages.append(new | {"tool_calls": list(waiting)} if waiting else new)
    mode = mode or ("closed" if messages[-1]["role"] == "assistant" else "answer")
    case = Case(messages, tools or None, None, mode == "answer", mode == "prefill")
    return case.replace(**changes) if changes else case


def lengthened(case: Case, count: int) -> Case:
    """The case with at least `count` plain messages put in after its instructions."""
    start = next(
        (i for i, m in enumerate(case.messages) if m["role"] not in INSTRUCTIONS), len(case.messages)
    )
    filler = [message(role, f"X{n}") for n in range(count // 2 + 1) for role in ("user", "assistant")]
    return case.replace(messages=[*case.messages[:start], *filler, *case.messages[start:]])
