"""The template under minijinja, the engine of servers written in Rust."""

from __future__ import annotations

import json
import re

from chatfuzz.data.case import Case, Json
from chatfuzz.data.errors import MissingExtra
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.internals import FROZEN
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.serving.registry import adapter
from chatfuzz.serving.specs import Spec

FUEL = 50_000_000
"""Instructions that one rendering may take."""
GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class MinijinjaAdapter(Adapter):
    label = "minijinja"
    engine = True
    text_only = True

    def __init__(self, bundle: Bundle) -> None:
        try:
            import minijinja
        except ImportError:
            raise MissingExtra("minijinja", "minijinja") from None
        self._bundle = bundle
        self._floats: dict[int, float] = {}
        self._reference = Reference(bundle)
        # What transformers hands to a template, so that only the engine differs.
        self._inputs = Reference(Bundle(bundle.source, {"default": "{{ messages | tojson }}"}))
        self._names = {template: name for name, template in bundle.templates.items()}
        sources = {name: GENERATION.sub(_plain_block, template) for template, name in self._names.items()}
        if any(map(GENERATION.search, self._names)):
            self.caveat = "it has no {% generation %} tag, so a server must remove that from the template"
        self._environment = minijinja.Environment(
            loader=sources.get,
            filters={"tojson": self._tojson},
            globals={"raise_exception": _raise_exception, "strftime_now": FROZEN.strftime},
            auto_escape_callback=lambda _: False,
            fuel=FUEL,
            debug=False,
            trim_blocks=True,
            lstrip_blocks=True,
            pycompat=True,
        )

    def equivalent(self, case: Case) -> Case | None:
        # A prefill is cut from the closed transcript after the engine has run.
        if case.continue_final_message:
            return None
        integers, floats = _whole_numbers(case)
        return case if integers.isdisjoint(floats) else None

    def serve(self, case: Case) -> Outcome:
        if case.continue_final_message:
            return Outcome(refusal="a template engine cannot continue a message by itself")
        messages = self._inputs.render(Case(case.messages))
        if isinstance(messages, Failure):
            return Outcome(refusal=messages.message)
        context = self._bundle.special_tokens | case.chat_template_kwargs
        context |= {
            "messages": json.loads(messages),
            "tools": case.tools,
            "documents": case.documents,
            "add_generation_prompt": case.add_generation_prompt,
        }
        self._floats = _whole_numbers(case)[1]
        name = self._names[self._reference.template_for(case)]
        try:
            return Outcome(text=self._environment.render_template(name, **context))
        except Exception as error:
            return Outcome(refusal=str(error).partition("\n")[0])

    def _tojson(
        self,
        value: Json,
        ensure_ascii: bool = False,
        indent: Json = None,
        separators: Json = None,
        sort_keys: bool = False,
    ) -> str:
        """transformers' filter, which keeps key order and escapes no HTML."""
        if self._floats:
            # The Python binding hands 1.0 to a filter as 1. The engine does not, so that is undone here.
            value = json.loads(
                json.dumps(value), parse_int=lambda text: self._floats.get(int(text), int(text))
            )
        return json.dumps(
            value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
        )


def _plain_block(tag: re.Match[str]) -> str:
    """A block that does nothing, with the same effect on white space."""
    return f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}"


def _whole_numbers(case: Case) -> tuple[set[int], dict[int, float]]:
    """The case's integers, and its floats that equal an integer."""
    integers: set[int] = set()
    floats: dict[int, float] = {}

    def note_float(text: str) -> None:
        if float(text).is_integer():
            floats[int(float(text))] = float(text)

    json.loads(case.key, parse_int=lambda text: integers.add(int(text)), parse_float=note_float)
    return integers, floats


def _raise_exception(message: str) -> None:
    raise ValueError(message)


@adapter("minijinja")
def _adapter(spec: Spec) -> MinijinjaAdapter:
    return MinijinjaAdapter(spec.bundle)
