"""Every use of a private or patched part of transformers and Jinja.

`diff` also runs this file in another Python environment, so it imports nothing of chatfuzz.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module
from importlib.metadata import version
from operator import attrgetter
from types import FrameType, SimpleNamespace
from typing import Any

_TEMPLATES = "transformers.utils.chat_template_utils"
FROZEN = datetime(2025, 3, 14, 12, 26, 53)
TEMPLATE_FILE = "<template>"
"""The file name that Jinja gives the code of a template made from a string."""


def _part(module: str, name: str, purpose: str) -> Any:
    try:
        return attrgetter(name)(sys.modules.get(module) or import_module(module))
    except (ImportError, AttributeError):
        raise _lacking(module, name, purpose) from None


def _lacking(module: str, name: str, purpose: str) -> Exception:
    library = module.partition(".")[0]
    message = (
        f"{library} {version(library)} has no {module}.{name}, which chatfuzz needs to {purpose}. "
        f"Install another version of {library}, or upgrade chatfuzz."
    )
    errors = sys.modules.get("chatfuzz.data.errors")
    error: Exception = errors.LibraryError(message) if errors else RuntimeError(message)
    return error


@contextmanager
def frozen_clock(now: datetime = FROZEN) -> Iterator[None]:
    """Make `strftime_now` answer with `now` in every template that transformers renders.

    transformers 5 replaces a function passed as a template argument with a placeholder string, so the clock
    is swapped where transformers reads it. That also freezes an adapter that calls transformers itself.
    """
    real = _part(_TEMPLATES, "datetime", "freeze the date that templates see")
    names = vars(sys.modules[_TEMPLATES])
    names["datetime"] = SimpleNamespace(now=lambda: now)
    try:
        yield
    finally:
        names["datetime"] = real


@contextmanager
def parsed_trees(see: Callable[[str, Any], object]) -> Iterator[None]:
    """Show each template that a sandbox compiles to `see` with its tree, before the compiler changes that."""
    sandbox = _part("jinja2.sandbox", "ImmutableSandboxedEnvironment", "read a template once")
    parse = _part("jinja2.environment", "Environment._parse", "read a template once")

    def parse_and_show(environment: Any, source: str, *names: Any) -> Any:
        tree = parse(environment, source, *names)
        see(source, tree)
        return tree

    sandbox._parse = parse_and_show
    try:
        yield
    finally:
        sandbox._parse = parse


def render_below_the_tokenizer(conversations: list[Any], **arguments: Any) -> Any:
    """The prompts and their `{% generation %}` spans, without what the tokenizer does to messages first."""
    return _part(_TEMPLATES, "render_jinja_template", "render with nulls kept")(conversations, **arguments)


def compiled_template(template: str) -> Any:
    """In transformers' own sandbox, from the cache that `apply_chat_template` reads."""
    return _part(_TEMPLATES, "_compile_jinja_template", "follow a request through a template")(template)


def silence_length_warning(tokenizer: Any) -> None:
    """Long prompts are made on purpose, and never reach a model. A version without this record only warns."""
    getattr(tokenizer, "deprecation_warnings", {})["sequence-length-is-longer-than-the-specified-maximum"] = (
        True
    )


def response_parsing() -> tuple[Any, Any]:
    """The class that parses a response, and the function that loads its template."""
    module, purpose = "transformers.utils.chat_parsing", "run response templates"
    return _part(module, "ResponseParser", purpose), _part(
        f"{module}.response_templates", "load_response_template", purpose
    )


def template_line(frame: FrameType, line: int) -> int:
    """Jinja has already translated the lines of an Exception, but not those of an interruption."""
    template = frame.f_globals.get("__jinja_template__")
    return int(template.get_corresponding_lineno(line)) if template else line


def ignored_token_kinds() -> frozenset[str]:
    return frozenset(_part("jinja2.lexer", "ignored_tokens", "find places in a template"))


def token_stream(environment: Any, tokens: Iterable[tuple[int, str, str]], methods: Iterable[str]) -> Any:
    """Raw tokens as Jinja's parser takes them, for a subclass that overrides these methods of it."""
    purpose = "find places in a template"
    for method in methods:
        _part("jinja2.parser", f"Parser.{method}", purpose)
    wrapped = _part("jinja2.lexer", "Lexer.wrap", purpose)(environment.lexer, tokens)
    return _part("jinja2.lexer", "TokenStream", purpose)(wrapped, None, None)
