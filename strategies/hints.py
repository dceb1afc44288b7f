"""What the code under test gives away about the input that it treats specially."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from chatfuzz.data.case import REASONING_FIELDS, Json
from chatfuzz.data.situations import ROLES
from chatfuzz.loading.constants import LONGEST_STRING, constants_of
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import closers_of, turns_of

_STRUCTURE = """
role content text type function name arguments tool_calls tool_call_id description parameters properties
required items enum default string integer number boolean array object image image_url audio video
"""
# Most words that code tests for are roles and the keys of a request, which are no text.
_NO_TEXT = frozenset([*ROLES, REASONING_FIELDS[0], *_STRUCTURE.split()])
_REQUEST = frozenset(
    ["messages", "tools", "documents", "id", "add_generation_prompt", "continue_final_message"]
)
_MOST_TESTED = 40
_MOST_ADDED = 24


@dataclass(frozen=True)
class Hints:
    literals: list[str] = field(default_factory=list)
    """The model's own markers, and the strings that its template tests text for."""
    tested: list[str] = field(default_factory=list)
    """Strings that an adapter or a parser tests for."""
    mentioned: list[str] = field(default_factory=list)
    """All of their strings."""
    patterns: dict[str, int] = field(default_factory=dict)
    """Their regular expressions, each with its flags."""
    numbers: list[int] = field(default_factory=list)
    """Their numbers, from the smallest. Any may be a limit or a code point."""
    tokens: list[str] = field(default_factory=list)
    """Some added tokens of each kind, and the strings that the tokenizer replaces."""
    token_patterns: dict[str, int] = field(default_factory=dict)
    """The regular expressions that it replaces."""


def hints_of(subject: Subject) -> Hints:
    return subject.learnt((Hints, subject.adapter, subject.parser), lambda: _read(subject))


def _read(subject: Subject) -> Hints:
    code = constants_of(
        *(path.function for path in (subject.adapter, subject.parser) if path and path.function),
        *(subject.intent.functions if subject.intent else ()),
    )
    tested, mentioned = (
        [text for text in found if text not in _NO_TEXT | _REQUEST] for found in (code.tested, code.mentioned)
    )
    replaced = list(_replaced(subject.bundle.tokenizer))
    tokens = [
        *_added_tokens(subject.bundle.tokenizer),
        *(one["String"] for one in replaced if "String" in one),
    ]
    token_patterns = {one["Regex"]: 0 for one in replaced if "Regex" in one}
    return Hints(
        literals_of(subject), tested, mentioned, code.patterns, sorted(code.numbers), tokens, token_patterns
    )


def literals_of(subject: Subject) -> list[str]:
    contract, analysis = subject.contract, subject.analysis
    markers = [m for turn in turns_of(contract).values() for m in (turn.open.strip(), *closers_of(turn))]
    markers += [*contract.tokens.markers[:12], contract.reasoning.open, contract.reasoning.close]
    markers += [subject.bundle.special_tokens.get(name, "") for name in ("bos_token", "eos_token")]
    tested = sorted((analysis.searched | analysis.compared) - _NO_TEXT)[:_MOST_TESTED]
    strings = (*contract.switches, *tested, *markers)
    return list(dict.fromkeys(text for text in strings if 0 < len(text) < LONGEST_STRING))


def _added_tokens(tokenizer: Any) -> list[str]:
    """Reserved tokens come by the hundred, so those that are unlike the rest go first."""
    kinds: dict[tuple[object, ...], list[str]] = {}
    for token in tokenizer.added_tokens_decoder.values() if tokenizer is not None else ():
        flags = (token.special, token.lstrip, token.rstrip, token.single_word, token.normalized)
        kinds.setdefault((*flags, token.content[:2]), []).append(token.content)
    rarest = sorted(kinds.values(), key=len)[:_MOST_ADDED]
    return list(dict.fromkeys(text for contents in rarest for text in (*contents[:3], contents[-1])))


def _replaced(tokenizer: Any) -> Iterator[Json]:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    for step in (backend.normalizer, backend.decoder) if backend is not None else ():
        # A step that is written in Python has no settings, and tokenizers then raises a bare Exception.
        with suppress(Exception):
            yield from _patterns_in(json.loads(step.__getstate__()))


def _patterns_in(settings: Json) -> Iterator[Json]:
    if isinstance(settings, dict) and isinstance(settings.get("pattern"), dict):
        yield settings["pattern"]
    for child in (
        settings.values() if isinstance(settings, dict) else settings if isinstance(settings, list) else ()
    ):
        yield from _patterns_in(child)
