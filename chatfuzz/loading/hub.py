"""Bring a Hub repository's tokenizer files into the Hub's own cache."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.folder import is_artifact
from chatfuzz.loading.quiet import quiet

TIMEOUT_SECONDS = 10
_COMMIT = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    """Named after its commit."""
    notes: tuple[str, ...] = ()


@cache
def fetch(repository: str, revision: str, *, code: bool) -> Snapshot:
    """A branch is resolved once in a process, so that one run sees one commit."""
    if _COMMIT.fullmatch(revision):
        recorded = _recorded(repository, revision, code)
        if recorded and recorded[1]:
            return Snapshot(recorded[0])
    try:
        with quiet(), _no_progress_bars():
            return Snapshot(_download(repository, revision, code))
    except Exception as error:
        # The Hub's client raises the errors of whichever HTTP library its version uses.
        problem = _explain(error, repository, revision)
        folder = _cached(repository, revision, code)
        if folder is None:
            raise SourceError(f"{repository}: {problem}") from error
        note = f"The Hub did not serve {repository}, so the cached files of commit {folder.name} were used."
        return Snapshot(folder, (note,))


def _download(repository: str, revision: str, code: bool) -> Path:
    from huggingface_hub import HfApi, hf_hub_download

    info = HfApi().model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS)
    commit = info.sha or ""
    if not _COMMIT.fullmatch(commit):
        raise ValueError("the answer names no commit")
    names = [file.rfilename for file in info.siblings or [] if is_artifact(file.rfilename, code=True)]
    _record(repository, commit, commit, names)
    wanted = [name for name in names if is_artifact(name, code=code)]
    if not wanted:
        raise _NoArtifacts
    # Asking for the commit leaves the cache's branches alone. Moving one to a snapshot without weights
    # would break the user's offline model.
    for name in wanted:
        hf_hub_download(repository, name, revision=commit)
    _record(repository, revision, commit, names)
    return _repository_folder(repository) / "snapshots" / commit


class _NoArtifacts(Exception):
    pass


def _cached(repository: str, revision: str, code: bool) -> Path | None:
    """What chatfuzz, or else another program, has left in the cache. Never a download known to be partial."""
    recorded = _recorded(repository, revision, code)
    if recorded is None:
        commit = revision
        with suppress(OSError):
            commit = (_repository_folder(repository) / "refs" / revision).read_text(encoding="utf-8").strip()
        folder = _repository_folder(repository) / "snapshots" / commit
        usable = (folder / "tokenizer_config.json").exists()
        recorded = _recorded(repository, commit, code) or (folder, usable)
    return recorded[0] if recorded[1] else None


def _record(repository: str, revision: str, commit: str, names: list[str]) -> None:
    """The cache cannot tell a file that a commit lacks from one that was never fetched, so keep the list."""
    path = _record_path(repository, revision)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump({"commit": commit, "files": names}, file)
        Path(file.name).replace(path)


def _recorded(repository: str, revision: str, code: bool) -> tuple[Path, bool] | None:
    """A revision's snapshot, and whether it is complete."""
    try:
        record = json.loads(_record_path(repository, revision).read_bytes())
    except (OSError, ValueError):
        return None
    folder = _repository_folder(repository) / "snapshots" / record["commit"]
    wanted = [folder / name for name in record["files"] if is_artifact(name, code=code)]
    return folder, folder.is_dir() and all(path.exists() for path in wanted)


def _record_path(repository: str, revision: str) -> Path:
    from huggingface_hub import constants

    name = hashlib.sha256(f"{repository}@{revision}".encode()).hexdigest()
    return Path(constants.HF_ASSETS_CACHE) / "chatfuzz" / "listings-v1" / f"{name}.json"


def _repository_folder(repository: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    were_off = are_progress_bars_disabled()
    disable_progress_bars()
    try:
        yield
    finally:
        if not were_off:
            enable_progress_bars()


def _explain(error: BaseException, repository: str, revision: str) -> str:
    from huggingface_hub import constants, errors

    # A refused download comes wrapped in "not found in the cache".
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    status = getattr(getattr(error, "response", None), "status_code", None)
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    if isinstance(error, _NoArtifacts):
        return "has no tokenizer or template files. If it holds GGUF files, download one and give its path."
    if isinstance(error, errors.GatedRepoError):
        return f"is gated. Ask for access at https://huggingface.co/{repository}, then {log_in}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"has no revision {revision!r}. Give one of its branches, tags or commits."
    if isinstance(error, errors.RepositoryNotFoundError) or status in (401, 404):
        return f"is no local path, and was not found on the Hub. Check the name; if it is private, {log_in}."
    if status == 403:
        return f"the Hub refused access (HTTP 403). Check that your token may read it; {log_in}."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "is not in the cache, and HF_HUB_OFFLINE is set. Unset it for one run, or give a local folder."
    if isinstance(error, OSError) and error.filename:
        return f"cannot write {error.filename} ({error.strerror}). Set HF_HOME to a writable folder."
    # The address may hold a password.
    host = constants.ENDPOINT.rpartition("@")[2]
    cause = f"HTTP {status}" if status else type(error).__name__
    return (
        f"is not in the cache, and the Hub at {host} could not be reached ({cause}). "
        "Check the network and HF_ENDPOINT, or give a local folder."
    )
