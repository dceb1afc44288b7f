"""Put an edited template back into the files that hold it, and leave every other byte as it is."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff
from pathlib import Path
from typing import NamedTuple

from chatfuzz.loading.bundle import Bundle, same_template
from chatfuzz.loading.files import head_of, reading
from chatfuzz.loading.gguf_header import MAGIC
from chatfuzz.loading.syntax import unix_lines

JINJA = "chat_template.jinja"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_BOM = codecs.BOM_UTF8.decode()


class Change(NamedTuple):
    path: Path | None
    """None for a template in a GGUF file, which no patch can edit."""
    name: str
    """What the patch calls the file."""
    old: str
    new: str
    is_json: bool = False

    @property
    def diff(self) -> str:
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (self.old, self.new))
        lines = unified_diff(old, new, _header(f"a/{self.name}"), _header(f"b/{self.name}"))
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
        )


def _header(name: str) -> str:
    """`patch` ends a bare name at its first space."""
    return json.dumps(name, ensure_ascii=False) if re.search(r'[\s"\\]', name) else name


def with_endings_of(old: str, new: str) -> str:
    """The new text, in which each line that stays ends as it did, and the others as most do."""
    own, lines = _LINE.findall(old), _LINE.findall(unix_lines(new))
    ending = "\r\n" if 2 * old.count("\r\n") > old.count("\n") else "\n"
    matcher = SequenceMatcher(None, list(map(unix_lines, own)), lines, autojunk=False)
    return "".join(
        "".join(own[a:b]) if kind == "equal" else "".join(lines[c:d]).replace("\n", ending)
        for kind, a, b, c, d in matcher.get_opcodes()
    )


def changes(bundle: Bundle, templates: dict[str, str]) -> list[Change]:
    """One for each file that holds a copy of an edited template. A template file comes before a config."""
    edited = {
        bundle.templates[name]: text for name, text in templates.items() if text != bundle.templates[name]
    }
    found = sorted(_in_files(bundle, edited), key=lambda change: change.is_json)
    return found or [Change(None, JINJA, old, with_endings_of(old, new)) for old, new in edited.items()]


def readable(bundle: Bundle, templates: dict[str, str]) -> str:
    """A diff of the template's own lines, also where a config holds it in one."""
    found = changes(bundle, templates)
    if not any(change.is_json for change in found):
        return "".join(change.diff for change in found)
    return "".join(
        Change(
            None, JINJA if name == "default" else f"{name}.jinja", old, with_endings_of(old, templates[name])
        ).diff
        for name, old in bundle.templates.items()
    )


def _in_files(bundle: Bundle, edited: dict[str, str]) -> Iterator[Change]:
    replaced = any(name.startswith("template/") for name in bundle.files)
    for name, path in bundle.files.items():
        own = name.startswith("template/") if replaced else not name.startswith("tokenizer/")
        if not (own and edited) or head_of(path).startswith(MAGIC):
            continue
        with reading(path):
            text = path.read_bytes().decode("utf-8", "surrogateescape")
        name = name.removeprefix("template/")
        if path.is_relative_to(Path.cwd()) and ".." not in path.parts and (replaced or not bundle.repository):
            name = path.relative_to(Path.cwd()).as_posix()
        whole = [
            new
            for old, new in edited.items()
            if same_template(text.removeprefix(_BOM), old.removeprefix(_BOM))
        ]
        if whole:
            yield Change(
                path,
                name,
                text,
                with_endings_of(text, _BOM * text.startswith(_BOM) + whole[0].removeprefix(_BOM)),
            )
        elif '"chat_template"' in text and (new := _in_json(text, edited)) != text:
            yield Change(path, name, text, new, is_json=True)


def _in_json(text: str, edited: dict[str, str]) -> str:
    def replaced(match: re.Match[str]) -> str:
        value = json.loads(match[0]) if "{" in match[0] else ""
        for old, new in edited.items():
            if same_template(value, old):
                return json.dumps(with_endings_of(value, new), ensure_ascii=match[0].isascii())
        return match[0]

    return _JSON_STRING.sub(replaced, text)
