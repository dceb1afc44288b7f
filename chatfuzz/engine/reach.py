"""Cases that show how far a fault reaches: after instructions, in every kind of field, among many characters.

A finding's extent is measured with these when it is made, so that it does not depend on the seed.
"""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case
from chatfuzz.data.extent import Extent, characters_in
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite
from chatfuzz.data.situations import INSTRUCTIONS
from chatfuzz.reduce.texts import residue
from chatfuzz.strategies.transitions import writer

_SAMPLE = (range(0x180, 0x20000, 211), range(0x20000, 0x110000, 9973))
_LARGE = 40
_BLOCK = 0x80
_COMMON = (*range(0x01, 0x180), *range(0x2000, 0x2070))
_OUTLINES = (
    "tools system user {0}assistant+call result {0}assistant",
    "system user assistant user {0}assistant",
    "user assistant user",
)


def wider_cases(case: Case, extent: Extent, contract: Contract) -> Iterator[Case]:
    triggers = [field.text for field in residue(case) if field.kind not in NAME_KINDS][:1]
    think = "think+" if contract.reasoning.field else ""
    written = (writer(contract)(outline.format(think)) for outline in _OUTLINES)
    hosts = [host for host in written if contract.refusal(host) is None][:2]
    if contract.content.documents and hosts:
        hosts.append(hosts[-1].replace(documents=[{"title": "H1", "text": "B1"}]))
    if case.messages[0]["role"] not in INSTRUCTIONS:
        yield from (
            case.replace(messages=[build.message(role, "S1"), *case.messages]) for role in INSTRUCTIONS
        )
    for trigger in triggers:
        for host in hosts:
            yield rewrite(
                host.replace(chat_template_kwargs=case.chat_template_kwargs), partial(_holding, trigger)
            )
        if characters := characters_in(extent):
            yield from (rewrite(case, partial(_holding, trigger + text)) for text in _alphabets(characters))


def _holding(text: str, field: Field) -> str:
    return text if field.text and field.kind not in NAME_KINDS else field.text


def _alphabets(damaged: list[str]) -> Iterator[str]:
    """The neighbours of the damaged characters, the common ones, and a sample of all others.

    Then each large category by itself, since damage to a mixture may go by another name.
    """
    starts = {ord(character) // _BLOCK * _BLOCK for character in damaged[:3]}
    near = (point for start in sorted(starts) for point in range(start - _BLOCK, start + 2 * _BLOCK))
    points = (point for point in chain(near, _COMMON, *_SAMPLE) if 0 < point <= sys.maxunicode)
    known = [c for c in map(chr, dict.fromkeys(points)) if unicodedata.category(c) != "Cs"]
    plain = sorted((c for c in known if unicodedata.is_normalized("NFKD", c)), key=unicodedata.category)
    categories = (list(group) for _, group in groupby(plain, unicodedata.category))
    for characters in (known, *(group for group in categories if len(group) >= _LARGE)):
        yield f"x{'x'.join(characters)}x"
