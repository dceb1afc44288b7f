"""Short ways to write the parts of a case."""

from __future__ import annotations

from chatfuzz.data.case import Json, Message, function_of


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
