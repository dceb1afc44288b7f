"""Faults that measure detection. Tuning against them would make that figure worthless, so do not."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.compare.texts import MARKER
from chatfuzz.mutation.operators import with_each_marker
from chatfuzz.mutation.sites import Edit, Sites, operator, operators_in


@operator("marker")
def misspell_marker(sites: Sites) -> Iterator[Edit]:
    yield from sites.rewrite(
        lambda text: (text[: m.end() - 2] + text[m.end() - 1 :] for m in MARKER.finditer(text))
    )
    yield from (sites.edit(node, "@[:-1]") for node in sites.tokens_written)


@operator("marker")
def stray_marker(sites: Sites) -> Iterator[Edit]:
    for node, text in sites.literals:
        if MARKER.search(text) and isinstance(node, nodes.Const):
            yield sites.edit(node, "(@ ~ eos_token)")
    yield from sites.rewrite(lambda text: with_each_marker(text, "\n@"))


@operator("condition")
def always_true(sites: Sites) -> Iterator[Edit]:
    return (sites.swap(test, "(true)") for test in sites.conditions)


@operator("condition")
def swap_connective(sites: Sites) -> Iterator[Edit]:
    for kind, word in ((nodes.And, "or"), (nodes.Or, "and")):
        for node in sites.each(kind):
            yield sites.swap(node, f"(({sites.text(node.left)}) {word} ({sites.text(node.right)}))")


@operator("condition")
def depend_on_ending(sites: Sites) -> Iterator[Edit]:
    for test in sites.conditions:
        yield sites.edit(test, "(@ and add_generation_prompt)")
        yield sites.edit(test, "(@ and messages[-1]['role'] != 'tool')")


@operator("loop")
def confuse_position(sites: Sites) -> Iterator[Edit]:
    other = {"first": "last", "last": "first", "index0": "index", "index": "index0"}
    for node in sites.each(nodes.Getattr):
        if node.attr in other and sites.text(node.node) == "loop":
            yield sites.swap(node, f"loop.{other[node.attr]}")


@operator("loop")
def reorder_loop(sites: Sites) -> Iterator[Edit]:
    for node in sites.sequences:
        yield sites.edit(node, "((@ | list)[:-2] + (@ | list)[-2:][::-1])")
        yield sites.edit(node, "((@ | list) + (@ | list)[-1:])")


@operator("serialisation")
def reshape_json(sites: Sites) -> Iterator[Edit]:
    for node, subject in sites.filters("tojson"):
        kept = "".join(f", {option.key}={sites.text(option.value)}" for option in node.kwargs)
        for option in ("sort_keys=true", "separators=(',', ':')"):
            if option.partition("=")[0] not in kept:
                yield sites.swap(node, f"{subject} | tojson({option}{kept})")
        yield sites.edit(node, "@.replace('null', 'None')")


@operator("serialisation")
def half_trim(sites: Sites) -> Iterator[Edit]:
    for node, subject in sites.filters("trim"):
        yield sites.swap(node, f"({subject} | string).rstrip()")
    for call, subject, name in sites.methods("strip", "lstrip", "rstrip"):
        arguments = ", ".join(map(sites.text, call.args))
        yield sites.swap(call, f"{subject}.{'lstrip' if name == 'strip' else 'strip'}({arguments})")


@operator("serialisation")
def escape_by_hand(sites: Sites) -> Iterator[Edit]:
    return sites.damage("(@ | tojson)[1:-1]", '"')


@operator("text")
def rejoin_lines(sites: Sites) -> Iterator[Edit]:
    return sites.damage(r"@.splitlines() | join('\n')", "a\rb")


@operator("text")
def clip_edge(sites: Sites) -> Iterator[Edit]:
    yield from sites.damage("@.rstrip('.')", "a.")
    yield from sites.damage("@[:1].upper() ~ @[1:]", "a")


@operator("text")
def alter_punctuation(sites: Sites) -> Iterator[Edit]:
    return sites.rewrite(
        lambda text: [re.sub(r"[:,.](?=\s|$)", "", text, count=1), text.replace('"', "'", 1)]
    )


@operator("rare")
def lose_late_item(sites: Sites) -> Iterator[Edit]:
    for node in sites.sequences:
        for place in (2, 16):
            yield sites.edit(node, f"((@ | list)[:{place}] + (@ | list)[{place + 1}:])")


@operator("rare")
def shorten_by_size(sites: Sites) -> Iterator[Edit]:
    yield from sites.damage("@ | truncate(2 ** 11)", "long text " * 220)
    yield from sites.damage(r"@.split('\n')[:40] | join('\n')", "line\n" * 42)


@operator("rare")
def lose_unnamed_character(sites: Sites) -> Iterator[Edit]:
    """No literal in the source gives the character away."""
    yield from sites.damage("@.expandtabs()", "a\tb")
    for point in (0xAD, 0xFE0F):
        yield from sites.damage(f"@.replace('%c' % {point}, '')", chr(point))


HELD_OUT = operators_in(globals())
