"""Faults of one edit each. Detection may be tuned against these, and never against those in `held_out`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.compare.texts import MARKER
from chatfuzz.mutation.sites import Edit, Sites, operator, operators_in, quote


def with_each_marker(text: str, pattern: str) -> Iterator[str]:
    for match in MARKER.finditer(text):
        yield text[: match.start()] + pattern.replace("@", match[0]) + text[match.end() :]


@operator("marker")
def drop_marker(sites: Sites) -> Iterator[Edit]:
    yield from sites.rewrite(lambda text: with_each_marker(text, ""))
    yield from (sites.swap(node, "''") for node in sites.tokens_written)


@operator("marker")
def double_marker(sites: Sites) -> Iterator[Edit]:
    yield from sites.rewrite(lambda text: with_each_marker(text, "@@"))
    yield from (sites.edit(node, "(@ ~ @)") for node in sites.tokens_written)


@operator("marker")
def swap_marker(sites: Sites) -> Iterator[Edit]:
    """Each becomes the next of the template's markers."""
    known = list(dict.fromkeys(marker for _, text in sites.literals for marker in MARKER.findall(text)))
    following = dict(zip(known, known[1:] + known[:1], strict=True))
    yield from sites.rewrite(
        lambda text: (text[: m.start()] + following[m[0]] + text[m.end() :] for m in MARKER.finditer(text))
    )
    for node in sites.tokens_written:
        yield sites.swap(node, "bos_token" if sites.text(node) == "eos_token" else "eos_token")


@operator("marker")
def swap_role(sites: Sites) -> Iterator[Edit]:
    other = {"user": "assistant", "assistant": "user", "system": "user", "model": "user", "tool": "user"}
    names = re.compile(rf"(?<![A-Za-z ])({'|'.join(other)})(?![A-Za-z_ ])")
    yield from sites.rewrite(lambda text: [names.sub(lambda match: other[match[0]], text, count=1)])


@operator("condition")
def negate_condition(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(test, "(not @)") for test in sites.conditions)


@operator("condition")
def never_true(sites: Sites) -> Iterator[Edit]:
    return (sites.swap(test, "(false)") for test in sites.conditions)


@operator("condition")
def narrow_condition(sites: Sites) -> Iterator[Edit]:
    for test in sites.conditions:
        yield sites.edit(test, "(@ and not tools)")
        yield sites.edit(test, "(@ and messages[0]['role'] != 'system')")


@operator("condition")
def drop_operand(sites: Sites) -> Iterator[Edit]:
    for node in sites.each(nodes.And, nodes.Or):
        yield from (sites.swap(node, f"({sites.text(kept)})") for kept in node.iter_child_nodes())


@operator("condition")
def forget_assignment(sites: Sites) -> Iterator[Edit]:
    for node in sites.each(nodes.Assign):
        if sites.parent(node) is not sites.tree:
            yield sites.swap(node, "set forgotten = none")


@operator("loop")
def skip_first(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(node, "(@ | list)[1:]") for node in sites.sequences)


@operator("loop")
def skip_last(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(node, "(@ | list)[:-1]") for node in sites.sequences)


@operator("loop")
def reverse_loop(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(node, "(@ | list)[::-1]") for node in sites.sequences)


@operator("loop")
def off_by_one(sites: Sites) -> Iterator[Edit]:
    for node in sites.each(nodes.Const):
        if type(node.value) is int:
            yield sites.swap(node, str(node.value + 1))


@operator("serialisation")
def drop_filter(sites: Sites) -> Iterator[Edit]:
    for node, subject in sites.filters("trim", "tojson", "upper", "lower", "capitalize", "default", "safe"):
        yield sites.swap(node, subject)
    for call, subject, _ in sites.methods("strip", "lstrip", "rstrip", "replace"):
        yield sites.swap(call, subject)


@operator("serialisation")
def python_repr(sites: Sites) -> Iterator[Edit]:
    return (sites.swap(node, f"{subject} | string") for node, subject in sites.filters("tojson"))


@operator("serialisation")
def encode_twice(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(node, "@ | tojson") for node, _ in sites.filters("tojson"))


@operator("serialisation")
def json_option(sites: Sites) -> Iterator[Edit]:
    for node, subject in sites.filters("tojson"):
        for name, value in (("ensure_ascii", "true"), ("indent", "1")):
            options = {option.key: sites.text(option.value) for option in node.kwargs} | {name: value}
            listed = ", ".join(f"{key}={value}" for key, value in options.items())
            yield sites.swap(node, f"{subject} | tojson({listed})")


@operator("serialisation")
def escape_html(sites: Sites) -> Iterator[Edit]:
    return sites.damage("'' ~ (@ | escape)", "<&>")


@operator("text")
def drop_value(sites: Sites) -> Iterator[Edit]:
    return sites.damage("''")


@operator("text")
def trim_value(sites: Sites) -> Iterator[Edit]:
    return sites.damage("@ | trim")


@operator("text")
def lower_value(sites: Sites) -> Iterator[Edit]:
    return sites.damage("@ | lower")


@operator("text")
def collapse_space(sites: Sites) -> Iterator[Edit]:
    yield from sites.damage(r"@.replace('\n\n', '\n')", "a\n\nb")
    yield from sites.damage("@.replace('  ', ' ')", "a  b")


@operator("text")
def drop_newline(sites: Sites) -> Iterator[Edit]:
    return sites.rewrite(lambda text: [text.replace("\n", "", 1), "".join(text.rsplit("\n", 1))])


@operator("text")
def add_space(sites: Sites) -> Iterator[Edit]:
    return sites.rewrite(lambda text: [f"{text} "])


@operator("text")
def drop_word(sites: Sites) -> Iterator[Edit]:
    return sites.rewrite(lambda text: [re.sub(r" [A-Za-z]+(?= )", "", text, count=1)])


@operator("rare")
def cut_long_text(sites: Sites) -> Iterator[Edit]:
    for limit in (500, 8000):
        yield from sites.damage(f"@[:{limit}]", "long text " * (limit // 10 + 1))


@operator("rare")
def cut_long_loop(sites: Sites) -> Iterator[Edit]:
    for node in sites.sequences:
        yield sites.edit(node, "(@ | list)[:4]")
        yield sites.edit(node, "(@ | list)[-24:]")


@operator("rare")
def fail_in_long_history(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(test, "(@ and messages | length < 12)") for test in sites.conditions)


@operator("rare")
def replace_rare_character(sites: Sites) -> Iterator[Edit]:
    for old, new in (("қ", "к"), ("\u200b", ""), ("\r\n", "\n"), ("’", "'")):
        yield from sites.damage(f"@.replace({quote(old)}, {quote(new)})", old)


TUNING = operators_in(globals())
