"""The manual's gateway, as it stands there, and bugs to plant in it."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import chatfuzz
from chatfuzz.engine.run import run
from chatfuzz.engine.target import Overrides, open_target
from chatfuzz.properties.catalogue import by_topic

ROOT = Path(__file__).parents[2]
FILES = dict(
    re.findall(r"(?s)```python\n# (\w+)\.py\n(.*?)```", (ROOT / "docs" / "gateways.md").read_text("utf-8"))
)
FAMILY = ROOT / "families" / "chatml"
PROPERTIES = [prop for topic in ("adapter", "served", "served_markers") for prop in by_topic()[topic]]


class Bug(NamedTuple):
    old: str
    new: str
    says: str
    """A pattern that the message of some error must match."""
    right: tuple[str, ...]
    """The kinds of damage that are true of it, besides those that only say which text differs."""


PLAIN = ("text lost", "text added", "text changed", "text reordered", "white space changed")
_WINDOW = ("history cut", "history kept", "accepted", "refused")
_UNCLEAN = ("declared change not made", "injected", "history cut", "history kept", "accepted", "refused")
_CLEAN = "request = clean(flatten(request))"
_STARTS = 'if n and message["role"] == "user"]'
_ENCODE = "return encode(head + history[start:], request)"


def _skipping(test):
    return (
        'flatten(request); raw = request["messages"]; request = clean(request); '
        f'request["messages"] = [m if {test} else c for m, c in zip(raw, request["messages"])]'
    )


BUGS = {
    "trimming loses the system prompt": Bug(
        _ENCODE,
        "return encode((head if start == 0 else []) + history[start:], request)",
        "system prompt is (lost|not in)",
        (*_WINDOW, "lost", "declared change not made"),
    ),
    "trimming orphans a result": Bug(
        _STARTS,
        'if n and message["role"] in ("user", "tool")]',
        "without its call",
        (*_WINDOW, "orphaned", "lost"),
    ),
    "trimming starts at an answer": Bug(
        _STARTS, 'if n and message["role"] != "tool"]', "history kept", (*_WINDOW, "lost")
    ),
    "trimming drops one exchange too many": Bug(
        "prompt(starts[first])",
        "prompt(starts[first and min(first + 1, len(starts) - 1)])",
        "history cut",
        _WINDOW,
    ),
    "trimming loses a second system message": Bug(
        _ENCODE,
        "return encode((head if start == 0 else head[:1]) + history[start:], request)",
        "system prompt is (lost|not in)",
        (*_WINDOW, "lost"),
    ),
    "trimming drops the tools": Bug(
        _ENCODE,
        'return encode(head + history[start:], request | ({"tools": None} if start else {}))',
        "tools lost",
        (*_WINDOW, "tools lost"),
    ),
    "the budget is a token short": Bug(
        "len(prompt(start)) <= BUDGET", "len(prompt(start)) < BUDGET", "history cut", _WINDOW
    ),
    "the budget is a token over": Bug(
        "len(prompt(start)) <= BUDGET",
        "len(prompt(start)) <= BUDGET + 1",
        "over the budget",
        (*_WINDOW, "over budget"),
    ),
    "the budget forgets the tools": Bug(
        "len(prompt(start)) <= BUDGET",
        'len(encode(head + history[start:], request | {"tools": None})) <= BUDGET',
        "over the budget",
        (*_WINDOW, "over budget"),
    ),
    "what is too long is cut at the front": Bug(
        'raise ValueError("The request is too long.")',
        "return prompt(starts[-1])[-BUDGET:]",
        "`expected` refuses",
        ("accepted", "lost", "unopened", "orphaned"),
    ),
    "the sanitiser skips tool results": Bug(
        _CLEAN, _skipping('m["role"] == "tool"'), "tool result becomes the control token", _UNCLEAN
    ),
    "the sanitiser skips tool schemas": Bug(
        _CLEAN,
        'request = clean(flatten(request)) | {key: request[key] for key in request.keys() & {"tools"}}',
        "schema becomes the control token",
        _UNCLEAN,
    ),
    "the sanitiser skips keys": Bug("{clean(key): ", "{key: ", "becomes the control token", _UNCLEAN),
    "the sanitiser forgets a marker": Bug(
        "if token.special]",
        'if token.special and "start" not in token.content]',
        "control token '<.im_start.>'",
        _UNCLEAN,
    ),
    "the sanitiser replaces only the first marker": Bug(
        'value.replace(marker, "[removed]")\n',
        'value.replace(marker, "[removed]", 1)\n        break\n',
        "becomes the control token",
        _UNCLEAN,
    ),
    "the sanitiser strips white space": Bug(
        "    return value\n",
        "    return value.strip() if isinstance(value, str) else value\n",
        "white space changed",
        _WINDOW,
    ),
    "the company prompt replaces the caller's": Bug(
        'COMPANY + "\\n\\n" + (own.get("content") or "")',
        "COMPANY",
        "system prompt is not in",
        (*_WINDOW, "lost", "system prompt replaced"),
    ),
    "the caller's prompt replaces the company's": Bug(
        'COMPANY + "\\n\\n" + (own.get("content") or "")',
        'own.get("content") or ""',
        "the system prompt reaches the template as it came",
        (*_WINDOW, "declared change not made"),
    ),
    "the caller's prompt stays for the next caller": Bug(
        'head = [{"role": "system", "content": COMPANY}]\n    if history[0]["role"] == "system":\n'
        "        own = history.pop(0)\n        head = [",
        'head = vars(clean).setdefault("head", [{"role": "system", "content": COMPANY}])[:]\n'
        '    if history[0]["role"] == "system":\n'
        "        own = history.pop(0)\n        clean.head[:] = head = [",
        "state kept between requests",
        ("state kept between requests",),
    ),
    "template arguments are dropped": Bug(
        "**flags, **options)",
        "**flags)",
        "template arguments changed",
        (*_WINDOW, "template arguments changed"),
    ),
}


def write(folder, bug=None):
    """Write the example and its model. `served.py` is the gateway again, with the bug."""
    shutil.copytree(FAMILY / "model", folder / "model")
    source = FILES["gateway"]
    assert bug is None or source.count(bug.old) == 1, bug.old
    for name, text in (FILES | {"served": source.replace(bug.old, bug.new) if bug else source}).items():
        (folder / f"{name}.py").write_text(text, encoding="utf-8")


def check(adapter="served:build_prompt", expected="gateway_checks:expected", family=FAMILY, **options):
    """The serving properties alone, on the model in the current folder."""
    overrides = Overrides(adapter=adapter, expected=expected)
    target = open_target("model", family and chatfuzz.load_family(family), overrides)
    try:
        return run(target, **{"properties": PROPERTIES, "coverage": False} | options)
    finally:
        target.subject.close()


def names(bug, finding):
    return re.search(bug.says, finding.message) is not None


def judged(bug, result):
    """Whether it is red and says what the bug is; and the diagnoses that are not true of it."""
    errors = result.failing()
    wrong = [finding for finding in errors if finding.damage not in (*PLAIN, *bug.right)]
    return any(names(bug, finding) for finding in errors), wrong
