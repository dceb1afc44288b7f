"""A finding's places in the template: the source, with the place underlined."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from rich.cells import cell_len
from rich.text import Text

from chatfuzz.data.results import Finding, Place
from chatfuzz.data.visible import visible

_AROUND = 50


def address(finding: Finding, place: Place) -> str:
    """Such as `chat_template.jinja:4:9`, which an editor can open."""
    name = PurePath(finding.template_file).as_posix() if finding.template_file else "template"
    return f"{visible(name)}:{place.line}:{place.column}"


def excerpt(place: Place) -> tuple[str, str, str]:
    """What stands before the place, in it and after it, safe to print and short enough for a line."""
    source, end = place.source.replace("\t", " "), place.start + place.width
    before, inside, after = source[: place.start].lstrip(), source[place.start : end], source[end:].rstrip()
    if len(inside) > 2 * _AROUND:
        inside, after = inside[: 2 * _AROUND], "..."
    before = before if len(before) <= _AROUND else f"...{before[3 - _AROUND :]}"
    after = after if len(after) <= _AROUND else f"{after[: _AROUND - 3]}..."
    return visible(before), visible(inside), visible(after)


def place_lines(finding: Finding) -> Iterator[Text]:
    """In the form of a compiler's diagnostic."""
    digits = max((len(str(place.line)) for place in finding.places), default=0)
    margin = " " * (2 + digits)
    for number, place in enumerate(finding.places):
        before, inside, after = excerpt(place)
        if not number:
            yield Text.assemble((f"{margin}--> ", "blue"), address(finding, place))
        yield Text.assemble((f"  {place.line:>{digits}} | ", "blue"), before, (inside, "bold"), after)
        underline = ("-" if number else "^") * max(cell_len(inside), 1)
        yield Text.assemble(
            (f"{margin} | ", "blue"),
            " " * cell_len(before),
            (f"{underline} or here, column {place.column}", "blue") if number else (underline, "bold red"),
        )
