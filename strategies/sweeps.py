"""Fixed cases that each vary one thing across every field: a class of text, a size, a kind of schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, product, zip_longest

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case, Json
from chatfuzz.data.features import features_of
from chatfuzz.data.fields import NAME_KINDS, Field, rewrite, with_arguments
from chatfuzz.data.shapes import SHAPES, WAYS
from chatfuzz.loading.analysis import Analysis
from chatfuzz.rendering.twin import contains_any
from chatfuzz.strategies.conversations import inline_reasoning
from chatfuzz.strategies.text import CLASSES
from chatfuzz.strategies.transitions import Write, irregular_histories, matrix, with_content, writer
from chatfuzz.strategies.values import ARGUMENTS, NODES, SCHEMA_KEYS

LONGEST_TEXT = 70_000
LONGEST_HISTORY = 260
_LONG_TEXT_IN_ALL = 2_500_000

_RANGES = ((0x1, 0x250), (0x300, 0x530), (0x2000, 0x2070), (0x20A0, 0x20C1))
_ALPHABET = "".join(chr(point) for start, stop in _RANGES for point in range(start, stop))
_EDGES = ("\n {} \n", " {} ", "{}\n", "\n\n{}", "\t{}\r\n", "\u00a0{}\u3000", '"{}"', "{}.", "({}:", "қ{}ı")

_ODDITIES = sorted({char for samples in CLASSES.values() for char in "".join(samples) if not char.isalnum()})
_MIXTURE = f"Қазақ әғқңөұүһі Äğñöūüşıİ  it's {'x'.join(_ODDITIES)} {{{{x}}}}\r\n\n\n\ufb01 1.0 None null"
_LEAST_LONG = 4100
# What templates commonly have separate branches for.
_BRANCHING = frozenset(
    [
        "system",
        "tools",
        "calls",
        "results",
        "reasoning",
        "text_beside_call",
        "parallel",
        "documents",
        "media",
        "follow_up",
        "prefill",
        "parts",
        "string_arguments",
        "late_system",
        "second_system",
        "consecutive_user",
        "consecutive_assistant",
        "developer",
    ]
)


def sweeps(
    contract: Contract, analysis: Analysis | None = None, literals: Sequence[str] = ()
) -> Iterator[Case]:
    """The kinds take turns, so a small budget reaches some of each."""
    write = writer(contract)
    hosts = _hosts(write, contract)
    analysis = analysis or Analysis()
    kinds = [
        _texts(hosts),
        _everywhere(write, hosts, contract, analysis),
        _sizes(write, hosts, contract, _count_beyond(analysis)),
        _shapes(write, contract),
        irregular_histories(contract),
        (
            _filled(hosts[-1], pattern, literal)
            for pattern in ("{} @ {}", "@", "@{}@")
            for literal in literals
        ),
    ]
    if contract.tools.supported:
        kinds += [schema_samples(write), argument_samples(write), _names(write)]
    return filter(None, chain.from_iterable(zip_longest(*kinds)))


def _count_beyond(analysis: Analysis) -> int:
    """A number in a template may be a limit on a count, which only a longer list passes."""
    return max([64, *(number for number in analysis.numbers if number < LONGEST_HISTORY)]) + 2


def _everywhere(write: Write, hosts: list[Case], contract: Contract, analysis: Analysis) -> Iterator[Case]:
    """One text with a little of everything, in each place that a template may have a branch for.

    It holds the strings that the template searches for, and is longer than any number in it.
    """
    searched = [text for text in sorted(analysis.searched) if not contains_any(text, contract.signs)]
    text = " ".join([_MIXTURE, *searched[:40]])
    longest = max(number for number in (_LEAST_LONG, *analysis.numbers) if number < LONGEST_TEXT)
    long = text + "\nand one more line" * (longest // 18 + 1)
    spent = 0
    for make in _places(write, hosts, contract):
        case = make(long if spent < _LONG_TEXT_IN_ALL else text)
        spent += len(case.key)
        yield case


def _places(write: Write, hosts: list[Case], contract: Contract) -> Iterator[Callable[[str], Case]]:
    def inline(outline: str, opened: bool, text: str) -> Case:
        block = inline_reasoning(contract, f"T1 {text} T2", f"A1 {text} A2")
        return with_content(
            write(outline), 1, block if opened else block.removeprefix(contract.reasoning.open)
        )

    if contract.reasoning.inline:
        forms = product(("user assistant", "user assistant user"), (True, False))
        yield from (partial(inline, *form) for form in forms)
    others = []
    if contract.tools.supported:
        others = [write(f"tools user {turn}") for turn in ("assistant+call", "call+call+call")]
        others += [
            hosts[-1].replace(documents=hosts[0].documents),
            *schema_samples(write),
            *argument_samples(write),
        ]
    if switch := contract.reasoning.switch:
        endings = [*hosts, *([write("user think+call")] if contract.tools.supported else [])]
        others += [
            host.replace(chat_template_kwargs={switch: on}) for host in endings for on in (True, False)
        ]
    reshaped = (SHAPES[name].made(host) for name in ("parts", "arguments") for host in hosts)
    seen = set()
    for case in chain(hosts, reshaped, matrix(contract), others):
        features = features_of(case, contract.signs)
        kind = (
            features & _BRANCHING,
            case.messages[-1]["role"],
            *map(str, case.chat_template_kwargs.items()),
        )
        plain = features.isdisjoint({"switch", "extra_key", "long_history"})
        if kind not in seen and plain and contract.refusal(case) is None:
            seen.add(kind)
            yield partial(_filled, case, "{} @ {}")


def _hosts(write: Write, contract: Contract) -> list[Case]:
    """Conversations that between them have every kind of field, in each place that templates tell apart."""
    think = "think+" if contract.reasoning.field else ""
    outlines = [f"system user assistant user {think}assistant", "system user assistant user"]
    if contract.tools.supported:
        outlines[1] = f"tools system user assistant user assistant+call result {think}call result"
    hosts = []
    for outline in outlines:
        # Leave out what the family refuses, so that the rest is still tried.
        plainer = outline.replace("assistant+call result ", "")
        options = [write(text) for o in (outline, plainer) for text in (o, o.replace("system ", ""))]
        hosts.append(next((case for case in options if contract.refusal(case) is None), write("user")))
    if contract.content.documents:
        hosts[0] = hosts[0].replace(documents=[{"title": "H1", "text": "B1"}])
    return hosts


def _filled(host: Case, pattern: str, insert: str = "") -> Case:
    def fill(field: Field) -> str:
        if field.kind in NAME_KINDS or not field.text:
            return field.text
        return insert.join(piece.replace("{}", field.text) for piece in pattern.split("@"))

    return rewrite(host, fill)


def _texts(hosts: list[Case]) -> Iterator[Case]:
    for host in hosts:
        for pattern in _EDGES:
            yield _filled(host, pattern)
    for host in hosts:
        yield _filled(host, "{} @ {}", _ALPHABET)
    for number, samples in enumerate(CLASSES.values()):
        yield _filled(hosts[-1], "@ {}", " ".join(samples))
        yield _filled(hosts[0], "{} @" if number % 2 else "@ {}", " ".join(samples))
    for whole in ("Hello", '{"a": [1.0, "қ"]}', "[1]", "42", "None", " ", "\n"):
        yield _filled(hosts[-1], "@", whole)
        yield _filled(hosts[0], "@", whole)


def _sizes(write: Write, hosts: list[Case], contract: Contract, count: int) -> Iterator[Case]:
    yield write("user assistant " * (count // 2 + 1) + "user")
    yield _filled(hosts[0], "{} @", "Ұзын мәтін.\n" * 90)
    yield _filled(hosts[-1], "{} @ {}", "some long words " * 280)
    yield _filled(write("user"), "{} @ {}", "some long words " * 2100)
    system = "system " if contract.roles.system.policy != "refuse" else ""
    think = "think+" if contract.reasoning.field else ""
    yield write(system + f"user {think}assistant " * 9)
    if contract.tools.supported:
        many = count // 2 + 1 if count < 70 else min(count, 130)
        yield write("tools " * many + "user")
        yield write("tools user " + f"{think}call result " * (many // 2 + 1))
        if contract.tools.parallel:
            yield write(f"tools user {'+'.join(['call'] * many)} {'result ' * many}")
            yield write(f"tools user {'+'.join(['call'] * many)}")
        keys = [f"k{number}" for number in range(many)]
        properties = {key: {"type": "string", "description": f"P{key}"} for key in keys}
        wide = _calling(write, {key: f"V{key}" for key in keys} | {"list": list(range(many))})
        yield wide.replace(tools=[build.tool("f1", "D1", properties)])


def _shapes(write: Write, contract: Contract) -> Iterator[Case]:
    think = "think+" if contract.reasoning.field else ""
    system = "system " if contract.roles.system.policy != "refuse" else ""
    hosts = [write(f"{system}user assistant user {think}assistant")]
    if contract.tools.supported:
        hosts += [write(f"tools {system}user call result"), write("tools user assistant+call result")]
    seen = {host.key for host in hosts}
    for (shape, way), host in product(WAYS, hosts):
        for role in ("system", "user", "assistant") if host is hosts[0] else (None, "assistant"):
            if (case := shape.made(host, way, role)).key not in seen:
                seen.add(case.key)
                yield case
    yield from (
        write(outline) for outline in ("user assistant:", "user assistant user:", "system: user assistant")
    )
    yield with_content(write("user assistant user"), 1, None)
    yield write("user assistant:", "prefill")
    if contract.tools.supported:
        yield write("tools system: user")
        yield write("tools developer user")
        swapped = write("tools user call+call result result")
        yield swapped.replace(messages=[swapped.messages[n] for n in (0, 1, 3, 2)])


def _calling(write: Write, arguments: Json) -> Case:
    case = write("user call result")
    call = case.messages[1]["tool_calls"][0]
    calls = [with_arguments(call, arguments)]
    return with_content(case, 1, "", tool_calls=calls)


def argument_samples(write: Write) -> Iterator[Case]:
    for arguments in ARGUMENTS:
        yield _calling(write, arguments)


def schema_samples(write: Write) -> Iterator[Case]:
    plain = build.plain_tool()["function"]
    string = {"type": "string", "description": "P1"}
    tools = [build.tool("f1", "D1", {"k1": {**node, "description": "P1"}}) for node in NODES]
    tools += [
        build.tool("f1", "D1", {"k1": {"type": "string"}}),
        build.tool("f1", "D1", {"k1": string}, []),
        build.tool(
            "f1",
            "D1",
            {"k2": string, "k1": {**string, "description": "P2"}, "k3": {"type": "integer"}},
            ["k2", "k1"],
        ),
        build.tool("f1", "D1", {}),
    ]
    without_required = {key: value for key, value in plain["parameters"].items() if key != "required"}
    for function in (
        {"name": "f1", "parameters": plain["parameters"]},
        {"name": "f1", "description": "D1"},
        {**plain, "parameters": without_required},
        {**plain, "parameters": {"type": "object"}},
        {**plain, "strict": True},
        {**plain, "return": {"type": "string", "description": "Returned"}},
    ):
        tools.append({"type": "function", "function": function})
    for tool in tools:
        yield write("user", tools=[tool])


def _names(write: Write) -> Iterator[Case]:
    def renamed(kinds: tuple[str, str], name: str) -> Case:
        return rewrite(write("tools user call result"), lambda f: name if f.kind in kinds else f.text)

    for key in (*SCHEMA_KEYS, "қала", "user_ID"):
        yield renamed(("parameter", "argument_key"), key)
    for name in ("get_Weather-v2", "a" * 64):
        yield renamed(("tool_name", "call_name"), name)
