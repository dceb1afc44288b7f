"""What is the server's to fill in: the date, and special tokens that the source does not name."""

from __future__ import annotations

import re
from datetime import datetime

from chatfuzz.data.case import Case
from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.loading.reference import Reference

OTHER_TIME = datetime(2031, 11, 25, 3, 48, 7)
"""Differs from the frozen clock in every field."""
DATE_ARGUMENT = "date_string"
"""llama.cpp passes today's date under this name, to templates that would otherwise use a fixed one."""
CONTEXT = 12

_NAMES = (
    "January February March April May June July August September October November December "
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
)
_WORD = "|".join([*_NAMES.split(), *(name[:3] for name in _NAMES.split()), "AM", "PM"])
_DATE_PART = rf"\d+|(?<![A-Za-z])(?:{_WORD})(?![A-Za-z])"
_DATE_PARTS = re.compile(f"({_DATE_PART})")


def shows_date(reference: Reference) -> bool:
    return reference.reads_clock or any(DATE_ARGUMENT in text for text in reference.bundle.templates.values())


def without_dates(text: str) -> str:
    return _DATE_PARTS.sub("0", text)


def with_dates_of(actual: str, expected: str, case: Case, reference: Reference) -> str:
    """Take the other side's date, in just those places of the prompt that move with the clock."""
    options = {DATE_ARGUMENT: OTHER_TIME.strftime("%d %b %Y")} | case.chat_template_kwargs
    other = reference.render(case.replace(chat_template_kwargs=options), now=OTHER_TIME)
    if not isinstance(other, str) or other == expected:
        return expected
    # Odd items are numbers and names of months or days; even items are what stands between them.
    ours, theirs = _DATE_PARTS.split(expected), _DATE_PARTS.split(other)
    if len(ours) != len(theirs):
        return expected
    moving = [index for index in range(1, len(ours), 2) if ours[index] != theirs[index]]
    position = 0
    for first in (index for index in moving if index - 2 not in moving):
        last = first
        while last + 2 in moving:
            last += 2
        before = "".join(ours[:first])[-CONTEXT:]
        pattern = re.escape(before) + f"({_DATE_PART})"
        pattern += "".join(f"{re.escape(gap)}({_DATE_PART})" for gap in ours[first + 1 : last : 2])
        if found := re.compile(pattern).search(actual, position):
            ours[first : last + 1 : 2] = found.groups()
            position = found.end() - CONTEXT
    return "".join(ours)


def with_tokens_of(actual: str, expected: str) -> str:
    """A bare template gets stand-ins for BOS and EOS. Take whatever marker the other side has there."""
    for stand_in in STAND_INS.values():
        before, found, after = expected.partition(stand_in)
        if found and stand_in not in actual:
            start = re.escape(before[-CONTEXT:]) if before else r"\A"
            end = re.escape(after.partition("<|chatfuzz_")[0][:4]) if after else r"\Z"
            if marker := re.search(rf"{start}(<[^<>\s]+>|\[\w+\]){end}", actual):
                expected = expected.replace(stand_in, marker[1])
    return expected
