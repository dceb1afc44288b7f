"""The template under minijinja, the engine of servers written in Rust."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

from chatfuzz.data.case import Case, Json
from chatfuzz.data.errors import MissingExtra, ServingError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.internals import FROZEN
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.serving.engines.minijinja_settings import SERVERS, TRANSFORMERS, Settings
from chatfuzz.serving.registry import adapter
from chatfuzz.serving.specs import Spec

FUEL = 50_000_000
"""Instructions that one rendering may take."""
GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class MinijinjaAdapter(Adapter):
    engine = True
    text_only = True

    def __init__(self, bundle: Bundle, label: str = "minijinja", settings: Settings = TRANSFORMERS) -> None:
        try:
            import minijinja
        except ImportError:
            raise MissingExtra("minijinja", "minijinja") from None
        self._bundle, self.label, self._settings = bundle, label, settings
        self._floats: dict[int, float] = {}
        self._reference = Reference(bundle)
        # What transformers hands to a template, so that only the engine differs.
        self._inputs = Reference(Bundle(bundle.source, {"default": "{{ messages | tojson }}"}))
        self._names = {template: name for name, template in bundle.templates.items()}
        edited = {name: _edited(template, settings) for template, name in self._names.items()}
        sources = {name: GENERATION.sub(_plain_block, template) for name, template in edited.items()}
        if any(map(GENERATION.search, edited.values())):
            self.caveat = "it has no {% generation %} tag, so a server must remove that from the template"
        filters: dict[str, dict[str, Callable[..., str]]] = {
            "transformers": {"tojson": self._tojson},
            "indent": {"tojson": lambda value, indent=None, **_: self._tojson(value, indent=indent)},
        }
        self._environment = minijinja.Environment(
            loader=sources.get,
            filters=filters.get(settings.tojson, {}),
            globals={"raise_exception": _raise_exception, "strftime_now": FROZEN.strftime},
            auto_escape_callback=lambda _: False,
            fuel=FUEL,
            debug=False,
            trim_blocks=settings.trims,
            lstrip_blocks=settings.trims,
            pycompat=True,
        )

    def equivalent(self, case: Case) -> Case | None:
        # A prefill is cut from the closed transcript after the engine has run.
        if case.continue_final_message:
            return None
        given = self._settings.variables
        if given is not None and (case.documents or not given.issuperset(case.chat_template_kwargs)):
            return None  # The server's API has no way to ask for it.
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
        if (given := self._settings.variables) is not None:
            context = {name: context[name] for name in ("messages", *given) if context.get(name) is not None}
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


def _edited(template: str, settings: Settings) -> str:
    for pattern, replacement in settings.edits:
        template = re.sub(pattern, replacement, template)
    return template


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


@adapter("minijinja[:SERVER]")
def _adapter(spec: Spec) -> MinijinjaAdapter:
    if ":" in spec.text and spec.rest not in SERVERS:
        raise ServingError(
            f"Give minijinja alone, or as one of: {', '.join(f'minijinja:{s}' for s in SERVERS)}."
        )
    engine = MinijinjaAdapter(spec.bundle, spec.text, SERVERS.get(spec.rest, TRANSFORMERS))
    if not spec.rest:
        engine.note = (
            "minijinja ran with transformers' settings. For a server's own, name "
            f"{' or '.join(f'minijinja:{server}' for server in SERVERS)}."
        )
    return engine
