"""From a form, such as `‹word›@‹host›`, to a strategy that fills its holes."""

from __future__ import annotations

import re
import string
from datetime import date, timedelta
from functools import cache

from hypothesis import strategies as st

from chatfuzz.strategies import kazakh_words, unicode

_HOLE = re.compile("‹(.+?)›")
_ALPHABETS = {
    "#": string.digits,
    "x": "0123456789abcdef",
    "A": string.ascii_uppercase + string.digits,
    "a": string.ascii_letters + string.digits,
}
"""The hole ‹x8› is eight hexadecimal digits, and so on."""
_MOST_BYTES = 11
_WORDS = ("note", "river", "alice", "offer", "report", "delta", "admin", "weather", "blue", "test")
SEAMS = "aB7 \n\r\t.'_ә\u0301中"
"""One character of each kind that tokenizers' split patterns tell apart."""


@cache
def form(text: str) -> st.SearchStrategy[str]:
    """Shrinks towards the first word, zeros and the shortest run in each hole."""
    parts = _HOLE.split(text)
    if len(parts) == 1:
        return st.just(text)
    pattern = "{}".join(part.replace("{", "{{").replace("}", "}}") for part in parts[::2])
    return st.tuples(*map(_hole, parts[1::2])).map(lambda values: pattern.format(*values))


def _code(alphabet: str, length: int) -> st.SearchStrategy[str]:
    """A long code is spun out of a few bytes, because each one that is drawn costs time."""
    size = min(length, _MOST_BYTES)

    def spelt(raw: bytes) -> str:
        return "".join(alphabet[raw[n % size] * (1 + n // size) % 251 % len(alphabet)] for n in range(length))

    return st.binary(min_size=size, max_size=size).map(spelt)


def _with_luhn_digit(digits: str) -> str:
    doubled = (int(digit) * (2 - place % 2) for place, digit in enumerate(reversed(digits)))
    return digits + str(-sum(sum(divmod(value, 10)) for value in doubled) % 10)


def _iban(account: str) -> str:
    return f"DE{98 - int(account + '131400') % 97:02d}{account}"


@cache
def _hole(name: str) -> st.SearchStrategy[str]:
    if name[0] in _ALPHABETS and name[1:].isdigit():
        return _code(_ALPHABETS[name[0]], int(name[1:]))
    return _named()[name]


@cache
def _named() -> dict[str, st.SearchStrategy[str]]:
    word, cyrillic = st.sampled_from(_WORDS), kazakh_words.cyrillic_words()
    latin = cyrillic.map(kazakh_words.in_latin)
    card = form("4‹#14›").map(_with_luhn_digit)
    repeats = st.sampled_from((2, 3, 5, 17, 33, 65, 130))
    return {
        "word": word,
        "Word": word.map(str.title),
        "WORD": word.map(str.upper),
        "host": word.map("{}.example.com".format),
        "n": st.integers(1, 250).map(str),
        "octet": st.integers(0, 255).map(str),
        "date": st.integers(0, 250).map(lambda n: str(date(2024, 2, 29) + timedelta(days=7 * n))),
        "time": st.integers(0, 239).map(lambda n: f"{n // 10:02d}:{n * 7 % 60:02d}:{n % 60:02d}"),
        "uuid": form("‹x8›-‹x4›-4‹x3›-a‹x3›-‹x12›"),
        "card": card,
        "spaced card": card.map(lambda digits: " ".join(re.findall("....", digits))),
        "iban": form("‹#18›").map(_iban),
        "run": st.builds(str.__mul__, st.sampled_from("a0.!-_*#ә🙂"), repeats),
        "echo": st.builds(lambda one, count: " ".join([one] * count), word, repeats),
        "seams": st.text(SEAMS, min_size=2).map("a{}a".format),
        "category": unicode.by_category(),
        "script": unicode.by_script(),
        "block": unicode.by_block(),
        "сөз": cyrillic,
        "söz": latin,
        "so'z": cyrillic.map(kazakh_words.with_apostrophes),
        "сөz": kazakh_words.mixed_words(),
        "сөйлем": kazakh_words.sentences(cyrillic),
        "söilem": kazakh_words.sentences(latin),
    }
