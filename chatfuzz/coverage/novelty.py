"""Which cases are worth a second rendering: those that bring two traits together for the first time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from chatfuzz.data.case import text_of
from chatfuzz.rendering.rendering import Rendering

# What text is made of seldom decides a branch, so one case of each such feature is enough.
_ALONE = frozenset(
    {"space", "punctuation", "newline", "space_run", "quote", "markup", "non_ascii", "control"}
)


class Novelty:
    def __init__(self) -> None:
        self._met: defaultdict[Hashable, set[Hashable]] = defaultdict(set)

    def adds(self, rendering: Rendering) -> bool:
        paired = {*(rendering.features - _ALONE), *_history(rendering)}
        own = {*(rendering.features & _ALONE), *_particulars(rendering)}
        if own <= self._met[None] and all(paired <= self._met[trait] for trait in paired):
            return False
        self._met[None] |= own
        for trait in paired:
            self._met[trait] |= paired
        return True


def _history(rendering: Rendering) -> Iterator[Hashable]:
    case = rendering.case
    yield from pairwise(["", *(message["role"] for message in case.messages), case.mode])
    yield from ((name, repr(value)) for name, value in case.chat_template_kwargs.items())


def _particulars(rendering: Rendering) -> Iterator[Hashable]:
    """What features name only in general: which size, which switch, which key, which kind of part."""
    case, features = rendering.case, rendering.features
    yield len(case.key).bit_length()
    if len(case.messages) == 1 and len(case.tools or ()) == 1:
        yield rendering.twin.case.key  # One schema, with whichever keywords.
    if features.isdisjoint(("switch", "extra_key", "parts")):
        return
    for message in case.messages:
        role, text, content = message["role"], text_of(message), message.get("content")
        held = (s for s in rendering.contract.switches if s in text)
        yield role, bool(case.tools), *((s, text.startswith(s), text.endswith(s)) for s in held)
        if "extra_key" in features:
            yield role, repr({key: value for key, value in message.items() if key != "content"})
        if isinstance(content, list):
            yield role, *(repr(part.get("type")) for part in content if isinstance(part, dict))
