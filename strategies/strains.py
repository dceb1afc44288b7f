"""Fixed cases again, with odd text, long text or a long history, for telling two templates apart."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, zip_longest

from chatfuzz.data.build import lengthened
from chatfuzz.data.case import Case
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.classes import SAMPLES
from chatfuzz.strategies.sizes import LONGEST_HISTORY, LONGEST_TEXT

_TEXT, _HISTORY = 3000, 20
_MOST_STRINGS = 8


def strained(fixed: list[Case], old: Subject, new: Subject) -> Iterator[Case]:
    """A change may need both a rare branch and a rare input, which chance seldom brings together."""
    first, second = old.analysis, new.analysis
    strings = sorted((first.searched | first.compared) ^ (second.searched | second.compared))[:_MOST_STRINGS]
    limits = first.numbers ^ second.numbers
    length = max([_TEXT, *(limit for limit in limits if limit < LONGEST_TEXT)])
    count = max([_HISTORY, *(limit for limit in limits if limit < LONGEST_HISTORY)])
    odd = " ".join([*chain.from_iterable(SAMPLES.values()), *strings])
    strains: list[Callable[[Case], Case]] = [
        partial(_around, f"\n {odd} ", f" {odd} \n"),
        partial(lengthened, count=count),
        partial(_around, "", " a long text\n" * (length // 13 + 1)),
        *(partial(_around, string, string) for string in strings),
    ]
    # Cases that give one prompt have taken one path, as most probes of a key that is not read do.
    hosts: dict[tuple[str, str], Case] = {}
    for case in fixed:
        prompts = old.prompt(case), new.prompt(case)
        if any(isinstance(prompt, str) for prompt in prompts):
            plain = not case.chat_template_kwargs and len(hosts) < 150
            hosts.setdefault((case.key, "") if plain else (repr(prompts[0]), repr(prompts[1])), case)
    for cases in zip_longest(*(map(strain, hosts.values()) for strain in strains)):
        yield from filter(None, cases)


def _around(before: str, after: str, case: Case) -> Case:
    def fill(field: Field) -> str:
        return before + field.text + after if field.text and field.kind not in NAME_KINDS else field.text

    return rewrite(case, fill)
