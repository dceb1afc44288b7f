"""How each server sets minijinja up. What else a server does to a request is no part of this."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

_GENERATION = r"\{%-?\s*(?:end)?generation\s*-?%\}"
_REVERSED = (re.escape("[::-1]"), "|reverse")


@dataclass(frozen=True)
class Settings:
    trims: bool = True
    """`trim_blocks` and `lstrip_blocks`."""
    tojson: Literal["transformers", "indent", "built-in"] = "transformers"
    edits: tuple[tuple[str, str], ...] = ()
    """What it replaces in the template's source: a pattern, and its replacement."""
    variables: frozenset[str] | None = None
    """All that a template is given besides the messages; None for whatever transformers gives it."""


TRANSFORMERS = Settings()
_USUAL = frozenset({"bos_token", "eos_token", "tools", "add_generation_prompt"})

SERVERS = {
    "tgi": Settings(
        trims=False,
        tojson="built-in",
        edits=(
            (re.escape("messages[0]['content'][0]['text']"), "messages[0]['content']"),
            _REVERSED,
            (r"\{% (?:end)?generation %\}", ""),
        ),
        variables=_USUAL,
    ),
    "mistral.rs": Settings(
        tojson="indent",
        edits=(_REVERSED, (r"range\(([^,]+),\s*-1,\s*-1\)", r"range(\1)|reverse"), (_GENERATION, "")),
        variables=_USUAL | {"unk_token", "enable_thinking", "reasoning_effort"},
    ),
}
