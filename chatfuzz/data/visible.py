"""Characters that cannot be seen, or that steer a terminal, and how they are spelt out."""

from __future__ import annotations

import regex

INVISIBLE = regex.compile(r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u0300-\u036f]--[ ]]", regex.VERSION1)
"""Controls, bidi overrides, surrogates, unassigned code points and all white space but the plain space.

Combining accents count too: a decomposed letter looks just like the composed one.
"""


def escape(character: str) -> str:
    return character.encode("unicode_escape").decode("ascii")


def visible(text: str, keep: str = "") -> str:
    """The text with its invisible characters, apart from those in `keep`, as Python escapes."""
    return INVISIBLE.sub(lambda match: match[0] if match[0] in keep else escape(match[0]), text)


def quoted(text: str) -> str:
    """A `repr` that also spells out what Python counts as printable but nobody can see."""
    return visible(repr(text))


def readable_json(text: str) -> str:
    """Escape the invisible characters of JSON text that was written with `ensure_ascii=False`."""

    def units(match: regex.Match[str]) -> str:
        # JSON has already escaped the line breaks inside strings, so this one is indentation.
        if match[0] == "\n":
            return "\n"
        digits = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2)
        return "".join(f"\\u{unit}" for unit in digits.split())

    return INVISIBLE.sub(units, text)
