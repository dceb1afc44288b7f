"""The manual agrees with the code."""

import re
import shlex
from pathlib import Path

import pytest

from chatfuzz.cli import main
from docs.reference import pages

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_references_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run: python -m docs.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def commands():
    for page in PAGES:
        for block in re.findall(r"```\w*\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            yield from re.findall(r"(?m)^(?:\$ )?(?:\w+=\S+ )*chatfuzz (\w.*)$", block.replace("\\\n", " "))


@pytest.mark.parametrize("command", sorted(set(commands())))
def test_commands_use_options_that_exist(command, capsys):
    name, *words = shlex.split(command, comments=True)
    try:
        main([name, "--help"])
    except SystemExit as stop:
        assert stop.code == 0
    known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    assert known >= {"--help", *(word.partition("=")[0] for word in words if word.startswith("--"))}
