"""Resolve a source to a bundle."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.bundle import Bundle, Pairing
from chatfuzz.loading.files import head_of, reading
from chatfuzz.loading.folder import Folder, gguf_models
from chatfuzz.loading.gguf_choice import choice_note, unread_note
from chatfuzz.loading.gguf_file import GgufFile
from chatfuzz.loading.gguf_header import MAGIC
from chatfuzz.loading.hub import fetch
from chatfuzz.loading.parts import Parts, Templates
from chatfuzz.loading.single_files import JsonFile, TemplateFile
from chatfuzz.loading.stated import CONFIG, TOKENIZER

_HUB_ID = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\w\S*))?", re.ASCII)
_FILE_SUFFIXES = (".jinja", ".jinja2", ".j2", ".json", ".gguf", ".txt")
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')


@dataclass(frozen=True)
class _Opened:
    parts: Parts
    repository: str | None = None
    revision: str | None = None
    notes: tuple[str, ...] = ()


def load(
    source: str,
    *,
    tokenizer: str | None = None,
    template: str | None = None,
    template_name: str | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> Bundle:
    """Load a Hub id, a model folder or a file. `tokenizer` and `template` are sources that replace a half.

    The bundle's tokenizer may be shared with other bundles, so do not change it.
    """
    opened = _open(source, revision, trust_remote_code)
    for_template = opened if template is None else _open(template, None, trust_remote_code)
    for_tokenizer = opened if tokenizer is None else _open(tokenizer, None, trust_remote_code)
    templates = _choose(for_template.parts.templates(), template_name, template or source)
    vocabulary = for_tokenizer.parts.vocabulary()
    if tokenizer is not None and not vocabulary.files:
        raise SourceError(
            f"{tokenizer}: holds no tokenizer. Give --tokenizer a Hub id, a model folder or a GGUF file."
        )
    notes = opened.notes + for_template.notes + for_tokenizer.notes + templates.notes + vocabulary.notes
    pairing = None
    if for_template is not for_tokenizer and vocabulary.tokenizer is not None:
        pairing = Pairing(template or source, tokenizer or source, _own_templates(for_tokenizer.parts))
    return Bundle(
        source,
        templates.named,
        dict(vocabulary.special_tokens),
        vocabulary.tokenizer,
        repository=opened.repository,
        revision=opened.revision,
        files=_under("tokenizer/" if tokenizer else "", vocabulary.files)
        | _under("template/" if template else "", templates.files),
        template_copies=templates.copies,
        stop_ids=vocabulary.stop_ids,
        encoders=dict(vocabulary.encoders),
        notes=tuple(dict.fromkeys(notes)),
        packaging=vocabulary.packaging,
        processor_templates=templates.for_processors,
        pairing=pairing,
    )


def _own_templates(parts: Parts) -> str:
    """They may have been replaced because they cannot be read."""
    with suppress(SourceError):
        return "".join(parts.templates().named.values())
    return ""


def is_hub_id(source: str, revision: str | None = None) -> bool:
    """Whether a source is looked for on the Hub. What is plainly a path never is, even if it is missing."""
    match = _HUB_ID.fullmatch(source)
    if match is None or ".." in source or source.lower().endswith(_FILE_SUFFIXES):
        return False
    with reading(source):
        if Path(source).exists():
            return False
        return bool(revision or match["revision"]) or not Path(match["owner"]).is_dir()


def _open(source: str, revision: str | None, trust_remote_code: bool) -> _Opened:
    if not is_hub_id(source, revision):
        parts = _open_path(source, trust_remote_code)
        if revision is not None:
            raise SourceError(f"{source}: is a local path, which has no revisions. Leave the revision out.")
        if not isinstance(parts, Folder):
            return _Opened(parts)
        if models := gguf_models(parts.names):
            return _Opened(GgufFile.holding(parts.path / models[0]), notes=choice_note(models))
        return _Opened(parts, notes=unread_note(parts.names))
    repository, _, named = source.partition("@")
    if named and revision and named != revision:
        raise SourceError(f"{source}: the revision is also given as {revision!r}. Give only one.")
    snapshot = fetch(repository, named or revision or "main", code=trust_remote_code)
    parts = (
        GgufFile(snapshot.gguf) if snapshot.gguf else Folder(snapshot.folder, trust_remote_code, repository)
    )
    return _Opened(parts, repository, snapshot.folder.name, snapshot.notes)


def _open_path(source: str, trust_remote_code: bool) -> Parts:
    # Links are not resolved: in the Hub's cache a file's siblings stand beside the link.
    path = Path(source).expanduser().absolute() if source.startswith("~/") else Path(source).absolute()
    with reading(source):
        if not source or not path.exists():
            raise SourceError(
                f"{source}: no such file or folder. Check the path; a Hub id is written owner/name@revision."
            )
        if path.is_dir():
            return Folder(path, trust_remote_code)
        if not path.is_file():
            raise SourceError(f"{source}: is not a regular file. Save it to one, and give that path.")
    if path.name in (CONFIG, TOKENIZER) and path.with_name(CONFIG).exists():
        return Folder(path.parent, trust_remote_code)
    head, suffix = head_of(path), path.suffix.lower()
    if suffix == ".gguf" or head.startswith(MAGIC):
        return GgufFile.holding(path)
    if suffix == ".json" or (suffix != ".jinja" and _JSON_OBJECT.match(head)):
        return JsonFile(path)
    return TemplateFile(path)


def _choose(templates: Templates, name: str | None, source: str) -> Templates:
    if not templates.named:
        raise SourceError(
            f"{source}: has no chat template. Use the model's chat variant, or give one with --template."
        )
    if (name or "default") not in templates.named:
        raise SourceError(
            f"{source}: has no template named {name or 'default'!r}. "
            f"Choose one with --template-name: {', '.join(map(repr, sorted(templates.named)))}."
        )
    if name is None:
        return templates
    copies = templates.copies if name == "default" else {}
    return replace(templates, named={"default": templates.named[name]}, copies=copies, for_processors={})


def _under(prefix: str, files: dict[str, Path]) -> dict[str, Path]:
    return {prefix + name: path for name, path in files.items()}
