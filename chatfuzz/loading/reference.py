"""The reference: the installed transformers' own `apply_chat_template`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import jinja2

from chatfuzz.data.case import Case
from chatfuzz.data.errors import LibraryError
from chatfuzz.data.outcome import FailureKind
from chatfuzz.loading.backend import Backend, is_stock
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.internals import (
    FROZEN,
    TEMPLATE_FILE,
    frozen_clock,
    render_below_the_tokenizer,
    template_line,
)
from chatfuzz.loading.limits import Runaway, limited
from chatfuzz.loading.stated import TOKENIZER
from chatfuzz.loading.tokenizer import special_tokens_of, wrap

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


_TOKENIZING_SECONDS = 30.0
_KNOWN_RUNAWAY_SECONDS = 0.04
"""How long a template is given at a line where it has already run away."""
_OTHER_TOKENS = re.compile(r"\b(pad|unk|sep|cls|mask)_token\b")
_GENERATION = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")


@dataclass(frozen=True)
class Failure:
    """Why a case gave no prompt.

    `refused` is the template's own `raise_exception`; `rejected` is transformers turning the request down.
    """

    kind: FailureKind
    error: str
    """The exception's type."""
    message: str
    line: int | None = None
    """The template's line, where it is known."""


class Reference:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._host = bundle.tokenizer if bundle.tokenizer is not None else _empty_tokenizer()
        self.reads_clock = any("strftime_now" in text for text in bundle.templates.values())
        # A tokenizer passes its own tokens. As arguments they would count as user text, and be sanitised.
        own = special_tokens_of(self._host)
        self._tokens = {name: text for name, text in bundle.special_tokens.items() if own.get(name) != text}
        if bundle.tokenizer is None:
            # A template that names another special token would crash through no fault of its own.
            named = _OTHER_TOKENS.findall("".join(bundle.templates.values()))
            self._tokens = {f"{name}_token": f"<|chatfuzz_{name}|>" for name in named} | self._tokens
        self.masking = {text for text in bundle.templates.values() if _GENERATION.search(text)}
        """The templates that have a `{% generation %}` block."""
        self._within_limits: Case | None = None
        self.backend = Backend(self._host)
        self._encoded_with = lru_cache(4)(lambda encoder, text: encoder(text))
        self._runaways: set[int | None] = set()

    def template_for(self, case: Case) -> str:
        """The template that transformers chooses for a case."""
        templates = self.bundle.templates
        if case.tools is not None and "tool_use" in templates:
            return templates["tool_use"]
        return templates["default"]

    def apply(self, case: Case, *, now: datetime = FROZEN, **options: Any) -> Any:
        """`apply_chat_template` with further options. Returns a Failure instead of raising."""
        arguments = self._arguments(case) | options

        def call() -> Any:
            return self._host.apply_chat_template(case.messages, **arguments)

        if not options.get("tokenize", True):
            outcome = self._impatiently(now, call)
            if len(options) == 1 and isinstance(outcome, str):
                self._within_limits = case
            return outcome
        # A tokenizer cannot be interrupted or denied memory, so the text must pass the limits first.
        if case is not self._within_limits:
            text = self.render(case, now=now)
            if isinstance(text, Failure) and text.kind == "runaway":
                return text
        return self._guarded(now, call, seconds=_TOKENIZING_SECONDS, memory=None)

    def render(self, case: Case, *, now: datetime = FROZEN) -> str | Failure:
        outcome: str | Failure = self.apply(case, now=now, tokenize=False)
        return outcome

    def render_keeping_nulls(self, case: Case) -> str | Failure:
        """Render as transformers 4 and some servers do: null values reach the template."""
        outcome = self._below_the_tokenizer(case)
        return outcome if isinstance(outcome, Failure) else str(outcome[0][0])

    def generation_spans(self, case: Case) -> list[tuple[int, int]] | Failure:
        """The characters that `{% generation %}` blocks write."""
        if self.continues_fields:  # transformers 5 drops these before it renders.
            case = case.replace(
                messages=[{k: v for k, v in m.items() if v is not None} for m in case.messages]
            )
        outcome = self._below_the_tokenizer(case, return_assistant_tokens_mask=True)
        return outcome if isinstance(outcome, Failure) else list(outcome[1][0])

    def mask(self, case: Case) -> list[tuple[int, int]] | None:
        """The stretches of the prompt that are trained. None where the template or the case has no mask."""
        if case.continue_final_message or self.template_for(case) not in self.masking:
            return None
        spans = self.generation_spans(case)
        if isinstance(spans, Failure):
            return None
        joined: list[tuple[int, int]] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            elif start < end:
                joined.append((start, end))
        return joined

    def token_ends(self, text: str) -> list[int] | None:
        """Where in a text each of its tokens ends. Only a fast tokenizer tells."""
        if not self._host.is_fast:
            return None
        encoding = self._host(text, add_special_tokens=False, return_offsets_mapping=True)
        return [end for _, end in encoding["offset_mapping"]]

    def _below_the_tokenizer(self, case: Case, **options: Any) -> Any:
        arguments: dict[str, Any] = self.bundle.special_tokens | self._arguments(case) | options
        return self._impatiently(FROZEN, lambda: render_below_the_tokenizer([case.messages], **arguments))

    def direct_ids(self, case: Case, **options: Any) -> list[int] | Failure:
        outcome: list[int] | Failure = self.apply(case, tokenize=True, return_dict=False, **options)
        return outcome

    def ids_of(self, case: Case, text: str) -> list[int] | Failure:
        """`direct_ids` for a case whose prompt is known. It is not rendered again if there is no need."""
        if self.backend.trusted:
            return self.backend.encode(text)
        self._within_limits = case
        ids = self.direct_ids(case)
        if self.stock and isinstance(ids, list):
            self.backend.compare(text, ids, self.decode(ids))
        return ids

    def encode(self, text: str, *, add_special_tokens: bool = False, **options: Any) -> list[int]:
        if self.backend.trusted and not (add_special_tokens or options):
            return self.backend.encode(text)
        ids: list[int] = self._host.encode(text, add_special_tokens=add_special_tokens, **options)
        return ids

    def encode_with(self, file: str, text: str) -> list[int]:
        """The IDs from one of the source's vocabulary files, loaded without transformers."""
        encoder = self.bundle.encoders[file]
        if file == TOKENIZER and self.stock and self.backend.is_the_file(encoder, len(text)):
            return self.encode(text)
        return list(self._encoded_with(encoder, text))

    @cached_property
    def stock(self) -> bool:
        """Nothing but transformers' own general code stands between a request and its IDs."""
        return type(self).apply is Reference.apply and is_stock(self._host)

    def decode(self, ids: list[int]) -> str:
        if self.backend.trusted:
            return self.backend.decode(ids)
        return str(self._host.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    @cached_property
    def control_tokens(self) -> dict[int, str]:
        """The added tokens, by ID. Some vocabularies add runs of white space, but those are text."""
        added = self._host.added_tokens_decoder
        return {number: token.content for number, token in added.items() if token.content.strip()}

    @cached_property
    def continues_fields(self) -> bool:
        """transformers 4 takes a field's name for true, and silently continues `content` instead."""
        from transformers import __version__

        return not __version__.startswith("4.")

    def _arguments(self, case: Case) -> dict[str, Any]:
        return {
            **self._tokens,
            **case.chat_template_kwargs,
            "chat_template": self.template_for(case),
            "tools": case.tools,
            "documents": case.documents,
            "add_generation_prompt": case.add_generation_prompt,
            "continue_final_message": case.continue_final_message,
        }

    def _impatiently(self, now: datetime, call: Callable[[], Any]) -> Any:
        """A template that runs away on one kind of request must not cost the whole time limit on each."""
        if self._runaways:
            for _ in range(2):  # Once may be a pause of the garbage collector.
                outcome = self._guarded(now, call, seconds=_KNOWN_RUNAWAY_SECONDS)
                if not (isinstance(outcome, Failure) and outcome.kind == "runaway"):
                    return outcome
            if outcome.line in self._runaways:
                return replace(outcome, message="the template does not finish")
        outcome = self._guarded(now, call)
        if isinstance(outcome, Failure) and outcome.kind == "runaway" and "CPU time" in outcome.message:
            self._runaways.add(outcome.line)
        return outcome

    def _guarded(self, now: datetime, call: Callable[[], Any], **limits: Any) -> Any:
        try:
            if not self.reads_clock:
                return limited(call, **limits)
            with frozen_clock(now):
                return limited(call, **limits)
        except LibraryError:
            raise
        except Exception as error:
            return failure_of(error)


def failure_of(error: Exception) -> Failure:
    """Classify what compiling or rendering a template raised."""
    name = type(error).__name__
    if isinstance(error, jinja2.TemplateSyntaxError):
        return Failure("syntax", name, error.message or "", error.lineno)
    if isinstance(error, SyntaxError):
        # Jinja leaves a `break` outside a loop to Python, whose line is one of the generated code.
        return Failure("syntax", name, error.msg)
    if isinstance(error, Runaway):
        return Failure("runaway", name, f"the template {error}", _line_of(error.__cause__ or error))
    line = _line_of(error)
    if type(error) is jinja2.TemplateError:
        return Failure("refused", name, str(error), line)
    if line is None and isinstance(error, ValueError):
        return Failure("rejected", name, str(error))
    return Failure("crashed", name, str(error), line)


def _line_of(error: BaseException) -> int | None:
    line = None
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_code.co_filename == TEMPLATE_FILE:
            line = template_line(entry.tb_frame, entry.tb_lineno)
        entry = entry.tb_next
    return line


@cache
def _empty_tokenizer() -> PreTrainedTokenizerBase:
    """`apply_chat_template` is a tokenizer's method, so a bare template needs one to call it on."""
    from tokenizers import Tokenizer, models

    return wrap(Tokenizer(models.BPE()), {})
