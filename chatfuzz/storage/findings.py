"""Findings that wait for a decision, in `.chatfuzz/findings/FAMILY/ID.json`, and their promotion."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import model_serializer, model_validator

from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Finding, Report
from chatfuzz.data.visible import quoted
from chatfuzz.storage import files
from chatfuzz.storage.merging import smaller
from chatfuzz.storage.project import Project, check_name
from chatfuzz.storage.regressions import Regression, read_regressions, regression_path, write_regression

_LABEL = "@"
"""Starts the label of a source that is no family. No family's name can."""


class Waiting(files.Stored):
    family: str
    """A family's name, or a label from `label_of`."""
    finding: Finding

    # On disk the finding's keys stand at the top, so that `--case` takes the file as it takes a regression.
    @model_serializer
    def _flat(self) -> dict[str, Any]:
        return {"format": self.format, "family": self.family, **self.finding.model_dump()}

    @model_validator(mode="before")
    @classmethod
    def _nested(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {"finding": data} | {key: data[key] for key in cls.model_fields if key in data}

    @property
    def has_family(self) -> bool:
        return not self.family.startswith(_LABEL)


@dataclass(frozen=True)
class Promotion:
    regression: Regression
    path: Path
    action: Literal["created", "marked fixed", "kept"]
    """`kept`: the fixture was already there, and is untouched."""


def label_of(source: str) -> str:
    """A folder name for the findings of a source that is no family."""
    words = re.findall(r"[A-Za-z0-9]+", source)
    return f"{_LABEL}{'-'.join(words)[-48:].strip('-') or 'source'}-{files.sha256(source)[:8]}"


def save_finding(project: Project, family: str, finding: Finding, *, replace: bool = False) -> Path:
    """Save a finding under a family or a label. Of two with one id, the smaller case stays.

    `replace` is for a caller who knows that the saved case no longer fails.
    """
    path = finding_path(project, family, finding.id)
    with files.exclusive(project.root):
        if path.exists() and not replace:
            finding = smaller(files.read_model(path, Waiting).finding, finding)
        files.write_model(path, Waiting(family=family, finding=finding))
    return path


def waiting(project: Project, family: str | None = None) -> list[Waiting]:
    """What waits under a family or a label, or under all of them."""
    folder = "*" if family is None else _folder_name(family)
    found = []
    for path in files.listing(project.findings_dir, f"{folder}/*.json"):
        try:
            found.append(files.read_model(path, Waiting))
        except StorageError:
            if path.exists():  # Otherwise another process has just promoted or discarded it.
                raise
    return found


def discard(project: Project, family: str, id: str) -> bool:
    """Forget a waiting finding. Returns whether there was one."""
    path = finding_path(project, family, id)
    if not path.exists():
        return False
    with files.exclusive(project.root):
        files.remove(path)
    return True


def import_findings(project: Project, paths: Iterable[Path]) -> list[Waiting]:
    """Add the findings of other runs: saved findings, `--json` reports, or folders that hold either."""
    entries = [entry for path in paths for entry in _downloaded(path)]
    places = [finding_path(project, entry.family, entry.finding.id) for entry in entries]
    for entry in entries:
        save_finding(project, entry.family, entry.finding)
    return [files.read_model(place, Waiting) for place in sorted(set(places))]


def promote(
    project: Project,
    ids: Sequence[str] | Literal["all"],
    reason: str,
    fixed: bool = False,
    family: str | None = None,
) -> list[Promotion]:
    """Move waiting findings to `regressions/`, or with `fixed` also mark regressions as fixed.

    An id, or an unambiguous start of one, is promoted in every family where it waits, unless `family` names
    one. `all` is everything that waits in a family. If any id is wrong, nothing is changed.
    """
    if not reason.strip():
        raise StorageError("A promotion needs a reason. Say why with --reason TEXT.")
    with files.exclusive(project.root):
        entries = waiting(project)
        stored = {(r.family, r.id): r for r in read_regressions(project, family)}
        ready = {(e.family, e.finding.id): e for e in entries if e.has_family and family in (None, e.family)}
        if ids == "all":
            chosen = list(ready)
        else:
            homeless = {e.finding.id: e for e in entries if not e.has_family}
            chosen = []
            for text in [ids] if isinstance(ids, str) else ids:
                id = _resolve(text, {id for _, id in (*ready, *stored)} | set(homeless), family)
                places = _places(id, ready, stored, fixed)
                if not places:
                    places = [(_adopter(project, family, homeless[id]), id)]
                    ready[places[0]] = homeless[id]
                chosen += places
        for place in chosen:
            regression_path(project, *place)  # Refuses a bad name before anything is written.
        return [
            _promote_one(project, place[0], ready.get(place), stored.get(place), reason, fixed)
            for place in dict.fromkeys(chosen)
        ]


Place = tuple[str, str]
"""A family and an id."""


def _resolve(text: str, ids: set[str], family: str | None) -> str:
    matches = [text] if text in ids else sorted(id for id in ids if text and id.startswith(text))
    if len(matches) > 1:
        raise StorageError(f"{quoted(text)} starts several ids: {', '.join(matches)}. Give more of it.")
    if not matches:
        where = "" if family is None else f" in the family {family}"
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(text, ids, 1))
        raise StorageError(
            f"No waiting finding or regression{where} has the id {quoted(text)}, so nothing was changed."
            f"{hint} `chatfuzz promote` lists what waits."
        )
    return matches[0]


def _places(
    id: str, ready: dict[Place, Waiting], stored: dict[Place, Regression], fixed: bool
) -> list[Place]:
    known = [place for place in stored if place[1] == id]
    new = [place for place in ready if place[1] == id]
    if not fixed:
        return new or known
    undecided = sorted({*new, *known} - {place for place in known if stored[place].status == "fixed"})
    if len(undecided) > 1:
        # A fix is made to one template, and says nothing about another family with the same fault.
        families = ", ".join(family for family, _ in undecided)
        raise StorageError(f"{id} is in several families: {families}. Name the fixed one with --family.")
    return undecided or known


def _adopter(project: Project, family: str | None, entry: Waiting) -> str:
    if family is None or not (project.family_dir(family) / "family.toml").is_file():
        raise StorageError(
            f"{entry.finding.id} was found in a source that is no family ({entry.family}), so nothing would "
            "replay it. Make a family with `chatfuzz init`, or name one of this project's with --family."
        )
    return family


def _promote_one(
    project: Project, family: str, entry: Waiting | None, old: Regression | None, reason: str, fixed: bool
) -> Promotion:
    if old is None:
        assert entry is not None
        new = Regression.of(entry.finding, family, "fixed" if fixed else "open", reason)
        done = Promotion(new, write_regression(project, new), "created")
    elif fixed and old.status == "open":
        new = old.model_copy(update={"status": "fixed", "resolution": reason})
        done = Promotion(new, write_regression(project, new), "marked fixed")
    else:
        done = Promotion(old, regression_path(project, family, old.id), "kept")
    # The fixture is written first, so a kill here loses nothing. A fault that has returned goes on waiting.
    if entry is not None and (fixed or done.regression.status == "open"):
        files.remove(finding_path(project, entry.family, entry.finding.id))
    return done


def _folder_name(family: str) -> str:
    check_name(family.removeprefix(_LABEL))
    return family


def finding_path(project: Project, family: str, id: str) -> Path:
    """Where a finding waits. The file serves as `--case` in the command that reproduces it."""
    return project.findings_dir / _folder_name(family) / f"{check_name(id, 'finding id')}.json"


def _downloaded(path: Path) -> Iterator[Waiting]:
    in_folder = path.is_dir()
    recognised = in_folder and not any(path.iterdir())  # A shard that found nothing.
    for file in files.listing(path, "**/*.json") if in_folder else [path]:
        data = files.read_json(file)
        keys = data.keys() if isinstance(data, dict) else set()
        if {"schema", "targets"} <= keys:
            recognised = True
            for target in files.parse(file, data, Report, key="schema").targets:
                family = target.family or label_of(target.source)
                yield from (Waiting(family=family, finding=f) for f in target.findings if not f.known)
        elif "format" in keys and (
            not in_folder or ("id" in keys and "status" not in keys)
        ):  # No regression.
            recognised = True
            yield files.parse(file, data, Waiting)
    if not recognised:
        raise StorageError(
            f"{path}: it holds no saved finding and no report. Give the unpacked .chatfuzz/findings folder "
            "of a run, or the file that --json wrote."
        )
