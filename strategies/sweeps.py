"""Fixed cases that each vary one thing across every field: a class of text, a size, a kind of schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, product, zip_longest

from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case
from chatfuzz.data.features import features_of
from chatfuzz.data.fields import rewrite
from chatfuzz.data.shapes import SHAPES, WAYS
from chatfuzz.loading.analysis import Analysis
from chatfuzz.rendering.twin import contains_any
from chatfuzz.strategies.classes import SAMPLES
from chatfuzz.strategies.conversations import inline_reasoning
from chatfuzz.strategies.hints import Hints
from chatfuzz.strategies.hosts import Hosts, filled
from chatfuzz.strategies.packed import as_names
from chatfuzz.strategies.repeats import repeat_cases
from chatfuzz.strategies.schemas import GENERATED_NODES, NODES, written
from chatfuzz.strategies.sizes import LONGEST_TEXT, size_cases
from chatfuzz.strategies.transitions import Write, irregular_histories, matrix, with_content
from chatfuzz.strategies.values import ARGUMENTS, NAMES, ODD_KEYS, SCHEMA_KEYS

_LONG_TEXT_IN_ALL = 2_500_000

_RANGES = ((0x1, 0x250), (0x300, 0x530), (0x2000, 0x2070), (0x20A0, 0x20C1))
_ALPHABET = "".join(chr(point) for start, stop in _RANGES for point in range(start, stop))
_EDGES = ("\n {} \n", " {} ", "{}\n", "\n\n{}", "\t{}\r\n", "\u00a0{}\u3000", '"{}"', "{}.", "({}:", "қ{}ı")

_ODDITIES = sorted({char for samples in SAMPLES.values() for char in "".join(samples) if not char.isalnum()})
_MIXTURE = f"Қазақ әғқңөұүһі Äğñöūüşıİ  it's {'x'.join(_ODDITIES)} {{{{x}}}}\r\n\n\n\ufb01 1.0 None null"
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
    contract: Contract, analysis: Analysis | None = None, hints: Hints | None = None, *others: Iterator[Case]
) -> Iterator[Case]:
    """The kinds take turns, `others` among them, so a small budget reaches some of each."""
    hosts, analysis, hints = Hosts(contract), analysis or Analysis(), hints or Hints()
    write, both = hosts.write, hosts.both
    kinds = [
        _texts(both),
        size_cases(hosts, analysis.numbers, hints.numbers),
        _everywhere(write, both, contract, analysis),
        _shapes(hosts),
        _sparse(hosts),
        irregular_histories(contract),
        (
            filled(hosts.agent, pattern, text)
            for pattern in ("{} @ {}", "@", "@{}@")
            for text in hints.literals
        ),
        repeat_cases(hosts, hints.numbers),
        *others,
        as_names(hosts, [*SCHEMA_KEYS, *ODD_KEYS], NAMES),
    ]
    if contract.tools.supported:
        kinds += [schema_samples(write), argument_samples(hosts), _names(write), _generated_schemas(write)]
    return filter(None, chain.from_iterable(zip_longest(*kinds)))


def _everywhere(
    write: Write, hosts: Sequence[Case], contract: Contract, analysis: Analysis
) -> Iterator[Case]:
    """One text with a little of everything, in each place that a template may have a branch for.

    It holds the strings that the template searches for, and is longer than any number in it.
    """
    searched = [text for text in sorted(analysis.searched) if not contains_any(text, contract.signs)]
    text = " ".join([_MIXTURE, *searched[:40]])
    longest = max(number for number in (0, *analysis.numbers) if number < LONGEST_TEXT)
    long = text + "\nand one more line" * (longest // 18 + 1)
    spent = 0
    for make in _places(write, hosts, contract):
        case = make(long if spent < _LONG_TEXT_IN_ALL else text)
        spent += len(case.key)
        yield case


def _places(write: Write, hosts: Sequence[Case], contract: Contract) -> Iterator[Callable[[str], Case]]:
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
            *argument_samples(Hosts(contract)),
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
            yield partial(filled, case, "{} @ {}")


def _texts(hosts: Sequence[Case]) -> Iterator[Case]:
    for host in hosts:
        for pattern in _EDGES:
            yield filled(host, pattern)
    for host in hosts:
        yield filled(host, "{} @ {}", _ALPHABET)
    yield from (filled(hosts[-1], "@ {}", " ".join(samples)) for samples in SAMPLES.values())
    for whole in ("Hello", '{"a": [1.0, "қ"]}', "[1]", "0042", "42", "None", " ", "\n"):
        yield filled(hosts[-1], "@", whole)
        yield filled(hosts[0], "@", whole)
    # These repeat the classes in another host, so they are the ones that a short budget leaves out.
    for number, samples in enumerate(SAMPLES.values()):
        yield filled(hosts[0], "{} @" if number % 2 else "@ {}", " ".join(samples))


def _shapes(hosts: Hosts) -> Iterator[Case]:
    write, system = hosts.write, hosts.system
    places: list[tuple[str, tuple[str | None, ...]]] = [
        (f"{system}user assistant user {hosts.think}assistant", ("system", "user", "assistant"))
    ]
    places += [("user assistant", ("assistant",))]
    if hosts.calls:
        places += [(f"tools {system}user call result", (None, "system", "assistant", "tool"))]
        places += [("tools user assistant+call result", (None, "assistant"))]
        # As OpenAI's clients send a call. Some templates show none that has content.
        yield SHAPES["arguments"].made(SHAPES["null"].made(write("tools user call result")))
    seen = {write(outline).key for outline, _ in places}
    for (shape, way), (outline, roles) in product(WAYS, places):
        for role in roles:
            if (case := shape.made(write(outline), way, role)).key not in seen:
                seen.add(case.key)
                yield case


def _sparse(hosts: Hosts) -> Iterator[Case]:
    """Short histories with empty messages, or in an order that the matrix has no room for."""
    write, switch = hosts.write, hosts.contract.reasoning.switch
    outlines = ["user assistant:", "user assistant user:", "system: user assistant", "user system system"]
    outlines += ["user: assistant", "user: assistant user:", "user: assistant user", "user: assistant: user"]
    if hosts.calls:
        outlines += ["tools system: user", "tools developer user", "user call result assistant user"]
        outlines += ["user call+call result result", "tools user call+call result result assistant"]
        outlines += ["tools user call result assistant user", "tools user call result call result assistant"]
        swapped = write("tools user call+call result result")
        yield swapped.replace(messages=[swapped.messages[n] for n in (0, 1, 3, 2)])
    yield from map(write, outlines)
    for outline in outlines[4:7] if switch else ():
        yield write(outline, chat_template_kwargs={switch: False})
    for outline in ("user assistant+call", "user assistant user") if switch and hosts.calls else ():
        yield write(outline, chat_template_kwargs={switch: True})
    if hosts.contract.content.documents:
        documents = [{"title": "H1", "text": "B1"}]
        yield write("system", documents=documents)
        yield write("user", documents=documents, chat_template_kwargs={switch: True} if switch else {})
    # `strip` takes a set of characters, so one that is given a marker also eats its letters from the text.
    for sign in hosts.contract.switches[:4]:
        letters = "".join(filter(str.isalpha, sign))
        yield with_content(write("user assistant user"), 1, f"{sign}{letters}A1{letters}")
    yield with_content(write("user assistant user"), 1, None)
    yield write("user assistant:", "prefill")


def argument_samples(hosts: Hosts) -> Iterator[Case]:
    return map(hosts.calling, ARGUMENTS)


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


def _generated_schemas(write: Write) -> Iterator[Case]:
    """In each dialect by turns. Two to a tool, so that one which a template cannot take hides little."""
    dialects = cycle(("plain", "pydantic", "zod", "strict"))
    for start in range(0, len(GENERATED_NODES), 2):
        nodes = GENERATED_NODES[start : start + 2]
        properties = {f"k{n}": node | {"description": f"P{n}"} for n, node in enumerate(nodes, 1)}
        yield write("user", tools=[written(next(dialects), "f1", "D1", properties, ["k1"])])


def _names(write: Write) -> Iterator[Case]:
    def renamed(kinds: tuple[str, str], name: str) -> Case:
        return rewrite(write("tools user call result"), lambda f: name if f.kind in kinds else f.text)

    for key in (*SCHEMA_KEYS, "қала", "user_ID"):
        yield renamed(("parameter", "argument_key"), key)
    for name in ("get_Weather-v2", "a" * 64):
        yield renamed(("tool_name", "call_name"), name)
