"""The tables of `family.toml`."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, field_validator, model_serializer, model_validator

from chatfuzz.contracts.table import Table, nearest
from chatfuzz.data.features import ORDER
from chatfuzz.data.shapes import SHAPES
from chatfuzz.data.situations import Place, Situation

TextKind = Literal["system", "developer", "user", "assistant", "result", "reasoning"]
Syntax = Literal["json", "xml", "python", "key_value", "unknown"]
MediaKind = Literal["image", "audio", "video"]
CallId = Literal["any", "nine_alphanumeric", "name_and_index"]


class Source(Table):
    """The model under test. A family without this table is a base for others to extend."""

    location: str
    """A Hub id, or a path from this folder."""
    revision: str | None = None
    """The Hub commit."""
    tokenizer: str | None = None
    """Another source to take the tokenizer from."""
    template: str | None = None
    """Another source to take the template from."""
    template_name: str | None = None
    """Which of several named templates to use."""
    like: str | None = None
    """A file of your own requests or tools to generate cases like, as `--like`: a path from this folder."""
    keep_template: bool = True
    """The lock holds the template's text. Without, its SHA-256 alone: for a template not yours to publish."""


class Tokens(Table):
    """Special tokens, and how prompt text becomes IDs."""

    bos: Literal["start", "never", "any"] = "any"
    """`start`: once, first in the prompt. `never`. `any`: also inside the prompt, but never doubled."""
    eos: Literal["after_answer", "never", "any"] = "any"
    """`after_answer`: after each finished answer, and not after a user. `never`. `any`: never doubled."""
    eos_ends_transcript: bool = False
    """One more EOS ends the text when no answer is asked for."""
    add_special_tokens: bool = False
    """The setting with which your code encodes the rendered text."""
    split_special_tokens: bool = False
    """Likewise: whether your code encodes markers as ordinary text."""
    normalization: Literal["none", "NFC", "NFD", "NFKC", "NFKD"] = "none"
    """What the tokenizer does to text, so that decoding gives it back in this form."""
    markers: list[str] = []
    """Strings that must each be a single token."""


class Turn(Table):
    """What stands around one role's text."""

    open: str = ""
    """The marker that opens the turn."""
    close: str = ""
    """The marker that closes it."""
    other_closes: list[str] = []
    """Markers that close it instead in some places, such as the last turn or after a call."""


class Turns(Table):
    """Each role's markers. Leave out a role that has none of its own. `{bos}` and `{eos}` stand for
    the tokenizer's tokens."""

    system: Turn | None = None
    developer: Turn | None = None
    user: Turn | None = None
    assistant: Turn | None = None
    tool: Turn | None = None


class Generation(Table):
    """How a new answer is asked for."""

    flag: Literal["adds_header", "no_effect"] = "adds_header"
    """What `add_generation_prompt` does. `no_effect` is for formats without an assistant header."""
    starts_after_user: Literal[0, 1] = 1
    """Assistant starts before an answer to a user."""
    starts_after_result: Literal[0, 1] = 1
    """Assistant starts before an answer to a tool result."""
    starts_after_assistant: Literal[0, 1] = 1
    """Assistant starts that the flag adds when the last message is the assistant's."""
    date: bool = False
    """The prompt shows today's date."""


class Rule(Table):
    """One situation's policy, written as a word or as `{ policy = "merge", separator = "..." }`."""

    policy: Literal["accept", "merge", "move", "refuse", "convert"] = "accept"
    separator: str | None = None
    """With `merge`: the text between the two messages."""
    to: Literal["front", "last_user"] | None = None
    """With `move`: where the message goes."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        return {"policy": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Rule:
        if self.policy == "merge" and not self.separator:
            raise ValueError('merge needs a separator: { policy = "merge", separator = "\\n\\n" }')
        if self.policy == "move" and not self.to:
            raise ValueError('move needs a place: { policy = "move", to = "front" } or "last_user"')
        return self

    @model_serializer
    def _to_word(self) -> str | dict[str, str]:
        details = {key: value for key, value in (("separator", self.separator), ("to", self.to)) if value}
        return {"policy": self.policy, **details} if details else self.policy


class Roles(Table):
    """What happens in each situation: `accept` (a turn of its own), `merge` with a separator, `move`,
    `refuse` (not to be sent), or `convert` (the server rewrites it first, so a loss is only a warning)."""

    system: Rule = Rule()
    """A system message first."""
    second_system: Rule = Rule()
    """Another one straight after it."""
    late_system: Rule = Rule()
    """One after the conversation has begun."""
    system_only: Rule = Rule()
    """Nothing but system messages."""
    developer: Rule = Rule(policy="convert")
    """The `developer` role."""
    consecutive_user: Rule = Rule()
    """Two user turns with no answer between them."""
    consecutive_assistant: Rule = Rule()
    """Two assistant turns in a row."""
    assistant_first: Rule = Rule()
    """The assistant speaks before the user."""
    user_after_result: Rule = Rule()
    """A user turn straight after a tool result."""
    unanswered_call: Rule = Rule()
    """The conversation goes on although a call has no result."""
    enforced: list[Situation] = []
    """Refused situations in which the template itself must raise."""

    def rule(self, situation: Situation) -> Rule:
        rule: Rule = getattr(self, situation)
        return rule


class Content(Table):
    """What happens to text."""

    parts_for: list[Literal["system", "user", "assistant"]] = []
    """The roles whose `content` must be a list of parts. The others' is a string."""
    trim: dict[TextKind, Literal["start", "end", "both"]] = {}
    """The edges from which white space may be removed, by kind of text."""
    json_quoted: list[TextKind] = []
    """Kinds of text that are written as a JSON string."""
    switches: list[str] = []
    """Strings that the template acts on or consumes when it meets them in text."""
    shapes: list[str] = []
    """Other wire shapes that the template handles, so that a fault in one is an error and not a warning."""
    media: dict[MediaKind, str] = {}
    """The placeholder of each kind of media part."""
    media_first: bool = False
    """A message's placeholders are gathered in one place instead of standing among its text."""
    documents: bool = False
    """`documents` are shown."""

    @field_validator("shapes")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        for name in sorted(set(names).difference(SHAPES)):
            raise ValueError(f"unknown shape '{name}'; did you mean '{nearest(name, SHAPES)}'?")
        return names


class Tools(Table):
    """Tool schemas, calls and results."""

    supported: bool = False
    """The format has tools."""
    parallel: bool = True
    """One message may hold several calls."""
    call_id: CallId = "any"
    """The form of call ids: `any`, `nine_alphanumeric`, or `name_and_index` as in `functions.f:0`."""
    arguments: Literal["object", "string"] = "object"
    """The form of `arguments` that the template is written for."""
    no_text: Literal["empty", "null", "absent"] = "empty"
    """The form of `content` that it expects beside calls when there is no text."""
    syntax: Syntax = "unknown"
    """How arguments are written. With `unknown`, every value must still survive."""
    schemas: Literal["json", "other"] = "other"
    """`json`: each function's schema stands in the prompt as JSON, and must read back whole."""
    exact_descriptions: bool = False
    """Descriptions are neither trimmed nor laid out, with indents or comment signs."""
    text_beside_call: Literal["kept", "reasoning"] = "kept"
    """`reasoning`: such text is written as reasoning, and is dropped when reasoning is."""
    results_inside_answer: bool = False
    """Results stand inside the assistant's turn, which goes on after them."""
    empty_results: bool = False
    """A tool result may be empty."""


class Reasoning(Table):
    """Thinking before an answer."""

    field: Literal["reasoning_content", "thinking", "reasoning"] | None = None
    """The message key that the template reads."""
    open: str = ""
    """The marker that opens a block."""
    close: str = ""
    """The marker that closes it."""
    inline: bool = False
    """The template recognises a block written inside `content`."""
    keep: list[Place] = []
    """Where reasoning is shown: `final` (the last message); since the last user turn, `open_loop`,
    `finished_loop` and `current_answer`; before it, `earlier_call` and `earlier_answer`."""
    drop: list[Place] = []
    """Where it is left out."""
    switch: str | None = None
    """The template argument that turns thinking on and off."""


class Refusals(Table):
    """What else the template turns down with `raise_exception`. Any other refusal is an error."""

    features: list[list[str]] = []
    """Each entry lists the features of a case that together bring a refusal."""

    @field_validator("features")
    @classmethod
    def _known(cls, entries: list[list[str]]) -> list[list[str]]:
        for entry in entries:
            if not entry:
                raise ValueError("an entry with no features would refuse everything")
            for name in sorted(set(entry).difference(ORDER)):
                raise ValueError(f"unknown feature '{name}'; did you mean '{nearest(name, ORDER)}'?")
        return entries


class Training(Table):
    """How the model is fine-tuned."""

    answers: Literal["all", "last"] | None = None
    """Which answers of a conversation are trained. Without it, training only the last is a warning."""
    max_length: int | None = Field(default=None, gt=0)
    """The number of tokens at which the trainer cuts a row, as for `--max-length`."""
