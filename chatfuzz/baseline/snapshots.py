"""Approved prompts: `families/NAME/snapshots/CASE.json` and `CASE.prompt.txt`, listed in `snapshots.json`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chatfuzz.compare.masks import mask_change
from chatfuzz.data.case import Case
from chatfuzz.data.errors import StorageError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.results import Evidence, Problem, Side
from chatfuzz.loading.request import parse_case
from chatfuzz.rendering.evidence import evidence_of, side_of
from chatfuzz.storage import files
from chatfuzz.storage.project import check_name

if TYPE_CHECKING:
    from chatfuzz.data.serving import Adapter
    from chatfuzz.loading.reference import Reference

INDEX = "snapshots.json"
FOLDER = "snapshots"
SERVED = ".served"
"""Ends the name of a snapshot that is taken through the adapter."""
_PROMPT = ".prompt.txt"
_GIT_RULE = f"*{_PROMPT} -text".encode()
_TAIL = 12
_AFTER_BOUNDARY = 2
"""A role's name and its line break follow the control token that opens a turn."""


class Index(files.Stored):
    """Without a list, a snapshot whose two files are both deleted would not be missed."""

    names: list[str]


class Stretch(files.Strict):
    at: int
    ids: list[int]
    text: str


class Tokens(files.Strict):
    sha256: str
    length: int
    boundaries: list[Stretch]
    tail: Stretch
    ids: list[int]
    pieces: list[str]
    """After a change of vocabulary, nothing else could tell what the approved IDs stood for."""
    special: list[int]


class Snapshot(files.Stored):
    case: dict[str, Any]
    failure: str | None = None
    """Why the case gives no prompt, where that is what was approved."""
    prompt_sha256: str
    tokens: Tokens | None
    mask: list[tuple[int, int]] | None = None
    """The stretches of the prompt that the template marks for training. Without it, they are not compared."""
    seal: str = ""
    """A hash of all the rest, which an edit by hand breaks."""

    def digest(self) -> str:
        unsealed = {"seal", "mask"} if self.mask is None else {"seal"}
        return files.sha256(json.dumps(self.model_dump(exclude=unsealed)))


@dataclass(frozen=True)
class Taken:
    """A snapshot as the reference gives it now."""

    snapshot: Snapshot
    side: Side

    @property
    def prompt(self) -> bytes:
        return (self.side.text or "").encode("utf-8", "surrogatepass")


@dataclass(frozen=True)
class SnapshotChange:
    problem: Problem
    taken: Taken | None
    """What approving would write. None drops a snapshot whose case is lost."""


def write_snapshots(folder: Path, reference: Reference, cases: Mapping[str, Case]) -> None:
    """Add snapshots to a family's folder. Changing one that exists takes `approve`."""
    with files.exclusive(folder):
        for name, case in cases.items():
            if _paths(folder, name)[0].exists() and _change(folder, name, reference, case):
                raise StorageError(
                    f"{_paths(folder, name)[0]}: the snapshot exists and would change. Review it with "
                    "`chatfuzz approve --reason TEXT`."
                )
        store(folder, {name: _take(reference, case) for name, case in cases.items()})


def compare_snapshots(folder: Path, reference: Reference) -> list[Problem]:
    return [change.problem for change in snapshot_changes(folder, reference, {})]


def snapshot_changes(
    folder: Path, reference: Reference, cases: Mapping[str, Case], adapter: Adapter | None = None
) -> Iterator[SnapshotChange]:
    """`cases` adds snapshots, and takes the place of their own."""
    names = snapshot_names(folder)
    if names and not (folder / INDEX).exists():
        message = "It is missing, so a deleted snapshot would not be missed. Restore it from version control."
        yield SnapshotChange(Problem(kind="snapshot", name=INDEX, message=message), None)
    for name in sorted({*names, *cases}):
        if change := _change(folder, name, reference, cases.get(name), adapter):
            yield change


def snapshot_names(folder: Path) -> list[str]:
    """Those that are listed, and those of which either file is present."""
    listed = files.read_model(folder / INDEX, Index).names if (folder / INDEX).exists() else []
    stored = [path.stem for path in files.listing(folder / FOLDER)]
    prompts = [path.name.removesuffix(_PROMPT) for path in files.listing(folder / FOLDER, f"*{_PROMPT}")]
    return sorted({*listed, *stored, *prompts})


def store(folder: Path, snapshots: Mapping[str, Taken | None]) -> None:
    """Write or drop snapshots. The caller holds `files.exclusive(folder)`."""
    if not snapshots:
        return
    attributes = folder / FOLDER / ".gitattributes"
    rules = files.read_bytes(attributes).splitlines() if attributes.exists() else []
    if _GIT_RULE not in rules:
        files.write_bytes(attributes, b"\n".join([*rules, _GIT_RULE, b""]))
    names = {*snapshot_names(folder), *snapshots} - {INDEX}
    for name, taken in snapshots.items():
        if name == INDEX:
            continue
        record, prompt = _paths(folder, name)
        if taken is None:
            files.remove(prompt)
            names.remove(name)
        else:
            # The record holds the case, so after a kill between the two `approve` can restore the prompt.
            files.write_model(record, taken.snapshot)
            files.write_bytes(prompt, taken.prompt)
    files.write_model(folder / INDEX, Index(names=sorted(names)))


def _paths(folder: Path, name: str) -> tuple[Path, Path]:
    check_name(name, "snapshot name")
    return folder / FOLDER / f"{name}.json", folder / FOLDER / f"{name}{_PROMPT}"


def _take(reference: Reference, case: Case) -> Taken:
    text = reference.render(case)
    failure = None
    if isinstance(text, str):
        ids = None if reference.bundle.tokenizer is None else reference.direct_ids(case)
        side = side_of(reference, "now", text, ids if isinstance(ids, list) else None)
    else:
        failure, side = f"{text.error}: {text.message}", Side(label="now", text="")
    return _taken(case, side, failure, reference.mask(case))


def _take_served(reference: Reference, adapter: Adapter | None, case: Case) -> Taken:
    reply = adapter.serve(case) if adapter else Outcome(refusal="the run has no adapter")
    if reply.refusal is not None:
        return _taken(case, Side(label="now", text=""), reply.refusal)
    side = side_of(reference, "now", reply.text, reply.ids)
    if side.text is None:
        size = len(reference.bundle.tokenizer or ())
        side.text = reference.decode([number for number in reply.ids or () if 0 <= number < size])
    return _taken(case, side, None)


def _taken(case: Case, side: Side, failure: str | None, mask: list[tuple[int, int]] | None = None) -> Taken:
    snapshot = Snapshot(
        case=case.to_dict(),
        failure=failure,
        prompt_sha256=files.sha256(side.text or ""),
        tokens=_tokens(side),
        mask=mask,
    )
    snapshot.seal = snapshot.digest()
    return Taken(snapshot, side)


def _tokens(side: Side) -> Tokens | None:
    ids, tokens = side.ids, side.tokens
    if ids is None or tokens is None:
        return None

    def stretch(start: int, stop: int) -> Stretch:
        return Stretch(at=start, ids=ids[start:stop], text="".join(tokens[start:stop]))

    spans: list[list[int]] = []
    for place in side.special:
        if not spans or place > spans[-1][1]:
            spans.append([place, place])
        spans[-1][1] = place + 1 + _AFTER_BOUNDARY
    return Tokens(
        sha256=files.sha256(",".join(map(str, ids))),
        length=len(ids),
        boundaries=[stretch(*span) for span in spans],
        tail=stretch(max(0, len(ids) - _TAIL), len(ids)),
        ids=ids,
        pieces=tokens,
        special=side.special,
    )


def _change(
    folder: Path, name: str, reference: Reference, case: Case | None, adapter: Adapter | None = None
) -> SnapshotChange | None:
    """Compare one snapshot with what `case`, by default its own, gives now."""
    record, prompt = _paths(folder, name)
    take = partial(_take_served, reference, adapter) if name.endswith(SERVED) else partial(_take, reference)

    def change(message: str, taken: Taken | None, evidence: Evidence | None = None) -> SnapshotChange:
        return SnapshotChange(Problem(kind="snapshot", name=name, message=message, evidence=evidence), taken)

    if not record.exists():
        if case is None:
            lost = f"{record.name} is missing. Restore it from version control; approving drops the snapshot."
            return change(lost, None)
        taken = take(case)
        return change("It is new.", taken, evidence_of(taken.side))

    old = files.read_model(record, Snapshot)
    sealed = old.seal == old.digest()
    case = case or (Case.from_dict(old.case) if sealed else parse_case(old.case, str(record)))
    taken = take(case)
    if not prompt.exists():
        return change(f"{prompt.name} is missing.", taken, evidence_of(taken.side))

    data = files.read_bytes(prompt)
    approved = Side(label="approved", text=data.decode("utf-8", "replace"))
    if not sealed:
        return change(f"{record.name} was edited by hand.", taken, evidence_of(taken.side, approved))
    if files.sha256(data) != old.prompt_sha256:
        approved.label = prompt.name
        return change(_damage(prompt.name, data, old, taken), taken, evidence_of(taken.side, approved))

    if old.tokens is not None:
        approved.ids, approved.special = old.tokens.ids, old.tokens.special
        approved.tokens = old.tokens.pieces
    message = _difference(old, taken.snapshot)
    if not message and old.mask is not None and old.mask != taken.snapshot.mask:
        approved.mask, taken.side.mask = old.mask, taken.snapshot.mask
        message = (
            f"The text is the same, but {mask_change(taken.side.text or '', old.mask, taken.side.mask)}."
        )
    return change(message, taken, evidence_of(taken.side, approved)) if message else None


def _damage(name: str, data: bytes, old: Snapshot, taken: Taken) -> str:
    plain = files.as_on_unix(data)
    # A prompt with line endings of both kinds cannot be converted back, but it can be rendered again.
    same = taken.snapshot.prompt_sha256 == old.prompt_sha256 and plain == files.as_on_unix(taken.prompt)
    if same or files.sha256(plain) == old.prompt_sha256:
        return (
            f"{name} got other line endings or a byte order mark from git or an editor. Commit "
            f"{FOLDER}/.gitattributes, and check the file out again."
        )
    return f"{name} is not the approved prompt: it was edited by hand, or an approval was interrupted."


def _difference(old: Snapshot, new: Snapshot) -> str | None:
    if json.dumps(old.case) != json.dumps(new.case):
        return "Its case changed."
    # The wording of a refusal belongs to the libraries, and may change with them.
    if new.failure:
        return None if old.failure else f"Its case no longer renders: {new.failure}"
    if old.failure:
        return f"Its case now renders. It was approved as failing with {old.failure}"
    if old.prompt_sha256 != new.prompt_sha256:
        return "The prompt changed."
    if old.tokens and new.tokens:
        return (
            None if old.tokens.ids == new.tokens.ids else "The text is the same, but its token IDs changed."
        )
    if old.tokens:
        return "It has token IDs, but there is no longer a tokenizer to check them."
    return "There is now a tokenizer, and its IDs have not been approved." if new.tokens else None
