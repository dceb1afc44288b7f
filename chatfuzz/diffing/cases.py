"""The cases on which two sides are compared, made from what either of them declares or mentions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import REASONING_FIELDS, Case
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite
from chatfuzz.engine.stream import fixed_cases, generated_cases
from chatfuzz.rendering.canonical import canonical
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.probes import template_probes
from chatfuzz.strategies.sweeps import LONGEST_HISTORY, LONGEST_TEXT
from chatfuzz.strategies.text import CLASSES
from chatfuzz.strategies.transitions import matrix, with_content, writer

DEFAULT_EXAMPLES = 3000
_TEXT, _HISTORY = 3000, 20
_MOST_STRINGS = 8


def cases_for(old: Subject, new: Subject, examples: int, seed: int) -> Iterator[Case]:
    """The matrices and probes, then `examples` more: a third are those again under strain."""
    fixed = list(_unique(chain(*map(_fixed, (old, new))), (old, new)))
    return _unique(chain(fixed, _further(fixed, old, new, examples, seed)), (old, new))


def _further(fixed: list[Case], old: Subject, new: Subject, examples: int, seed: int) -> Iterator[Case]:
    """It renders the fixed cases, so it must wait until they have shown that neither side runs away."""
    strained = list(islice(_strained(fixed, old, new), examples // 3))
    each = (examples - len(strained) + 1) // 2
    for number, subject in enumerate((old, new)):
        # Where the contracts agree, another seed keeps the second half from repeating the first.
        yield from generated_cases(subject, each, 2 * seed + number)
    yield from strained


def _unique(cases: Iterable[Case], subjects: Sequence[Subject]) -> Iterator[Case]:
    """Each also in the wire shapes that either side is written for, since both may fail on any other."""
    seen = set()
    for case in cases:
        for form in (case, *(canonical(case, subject.contract)[0] for subject in subjects)):
            if hash(form.key) not in seen:
                seen.add(hash(form.key))
                yield form


def _fixed(subject: Subject) -> Iterator[Case]:
    yield from fixed_cases(subject)
    contract = _generous(subject)
    yield from matrix(contract)
    yield from template_probes(contract, subject.analysis)
    yield from _nulls(contract)


def _nulls(contract: Contract) -> Iterator[Case]:
    """Clients send null for whatever they leave out, and libraries and servers disagree on what it means."""
    write = writer(contract)
    for host in (write("system user assistant user"), write("tools user call result assistant")):
        for index, message in enumerate(host.messages):
            yield with_content(host, index, None)
            for key in ("tool_calls", "name", contract.reasoning.field or REASONING_FIELDS[0]):
                yield with_content(host, index, message["content"], **{key: None})


def _generous(subject: Subject) -> Contract:
    """What a template does with a feature that it only half supports can change too."""
    contract, keys = subject.contract, subject.analysis.keys
    read = [name for name in REASONING_FIELDS if name in keys]
    field = contract.reasoning.field or (read[0] if read else None)
    return contract.model_copy(
        update={
            "tools": contract.tools.model_copy(update={"supported": True}),
            "reasoning": contract.reasoning.model_copy(update={"field": field}),
            "content": contract.content.model_copy(update={"documents": True}),
        }
    )


def _strained(fixed: list[Case], old: Subject, new: Subject) -> Iterator[Case]:
    """A change may need both a rare branch and a rare input, which chance seldom brings together."""
    first, second = old.analysis, new.analysis
    strings = sorted((first.searched | first.compared) ^ (second.searched | second.compared))[:_MOST_STRINGS]
    limits = first.numbers ^ second.numbers
    length = max([_TEXT, *(limit for limit in limits if limit < LONGEST_TEXT)])
    count = max([_HISTORY, *(limit for limit in limits if limit < LONGEST_HISTORY)])
    odd = " ".join([*chain.from_iterable(CLASSES.values()), *strings])
    strains = [
        partial(_around, f"\n {odd} ", f" {odd} \n"),
        partial(_longer, count),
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


def _longer(count: int, case: Case) -> Case:
    start = next((n for n, message in enumerate(case.messages) if message["role"] == "user"), 0)
    earlier = build.conversation("user assistant " * (count // 2 + 1)).messages
    return case.replace(messages=[*case.messages[:start], *earlier, *case.messages[start:]])
