"""Bring a Hub repository's tokenizer files into the Hub's own cache."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from chatfuzz.data.backoff import BUSY, asked_pause
from chatfuzz.data.errors import SourceError
from chatfuzz.loading.folder import gguf_models, is_artifact
from chatfuzz.loading.gguf_choice import choice_note, unread_note
from chatfuzz.loading.gguf_remote import fetch_excerpt
from chatfuzz.loading.quiet import quiet
from chatfuzz.loading.stated import STATING

TIMEOUT_SECONDS = 10
ATTEMPTS, FIRST_PAUSE = 6, 1.0
_USUAL_FILES = (
    *(*STATING, "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja"),
    *("tokenizer.model", "tekken.json", "vocab.json", "merges.txt"),
)
_COMMIT = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    """Named after its commit."""
    notes: tuple[str, ...] = ()
    gguf: Path | None = None
    """In a repository of GGUF files, the excerpt of the one that stands for it."""


@dataclass(frozen=True)
class _Listing:
    """A commit's files. The cache cannot tell one that the commit lacks from one that was never fetched."""

    commit: str
    files: list[str]
    unfiltered: bool = False
    """Release 0.1.0 listed only the files that it read."""

    def wanted(self, code: bool) -> list[str]:
        return [] if gguf_models(self.files) else [n for n in self.files if is_artifact(n, code=code)]

    def snapshot(self, repository: str, code: bool) -> Snapshot | None:
        """None unless all that is needed has been fetched."""
        folder = _snapshot_folder(repository, self.commit)
        if models := gguf_models(self.files):
            excerpt = _excerpt_path(repository, self.commit, models[0])
            return Snapshot(folder, choice_note(models), excerpt) if excerpt.exists() else None
        complete = folder.is_dir() and all((folder / name).exists() for name in self.wanted(code))
        return Snapshot(folder, unread_note(self.files)) if complete else None


@cache
def fetch(repository: str, revision: str, *, code: bool) -> Snapshot:
    """A branch is resolved once in a process, so that one run sees one commit."""
    listing = _recorded(repository, revision) if _COMMIT.fullmatch(revision) else None
    if listing and listing.unfiltered and (snapshot := listing.snapshot(repository, code)):
        return snapshot
    try:
        with quiet(), _no_progress_bars():
            return _patiently(repository, revision, code)
    except SourceError:
        raise
    except Exception as error:
        # The Hub's client raises the errors of whichever HTTP library its version uses.
        problem = _explain(error, repository, revision)
        cached = _cached(repository, revision, code)
        if cached is None:
            raise SourceError(f"{repository}: {problem}") from error
        commit = cached.folder.name
        note = f"The Hub did not serve {repository}, so the cached files of commit {commit} were used."
        return replace(cached, notes=(*cached.notes, note))


def _patiently(repository: str, revision: str, code: bool) -> Snapshot:
    """Wait for a busy Hub, unless the cache can stand in for it."""
    growing = wait_exponential(FIRST_PAUSE)

    def pause(state: RetryCallState) -> float:
        response = _response(state.outcome.exception() if state.outcome else None)
        return max(growing(state), asked_pause(response.headers))

    retrying = Retrying(
        retry=retry_if_exception(lambda e: _busy(e) and _cached(repository, revision, code) is None),
        wait=pause,
        stop=stop_after_attempt(ATTEMPTS),
        reraise=True,
    )
    try:
        return retrying(_download, repository, revision, code)
    except Exception as error:
        unlisted = _COMMIT.fullmatch(revision) and not code and _recorded(repository, revision) is None
        if not (unlisted and _busy(error) and (snapshot := _by_name(repository, revision))):
            raise
        return snapshot


def _response(error: BaseException | None) -> Any:
    """A refused download comes wrapped in "not found in the cache"."""
    while error is not None and getattr(error, "response", None) is None:
        error = error.__cause__
    return getattr(error, "response", None)


def _busy(error: BaseException) -> bool:
    return getattr(_response(error), "status_code", None) in (*BUSY, 500)


def _by_name(repository: str, commit: str) -> Snapshot | None:
    """Files are limited apart from the API, so those of a commit can be had without its listing."""
    from huggingface_hub import errors, hf_hub_download

    found = []
    for name in _USUAL_FILES:
        try:
            found.append(hf_hub_download(repository, name, revision=commit))
        except errors.LocalEntryNotFoundError:
            raise
        except errors.EntryNotFoundError:
            continue
    note = f"The Hub did not list {repository}, so only the files with the usual names were fetched."
    return Snapshot(_snapshot_folder(repository, commit), (note,)) if found else None


def _download(repository: str, revision: str, code: bool) -> Snapshot:
    from huggingface_hub import HfApi, hf_hub_download

    info = HfApi().model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS)
    commit = info.sha or ""
    if not _COMMIT.fullmatch(commit):
        raise ValueError("the answer names no commit")
    listing = _Listing(commit, [file.rfilename for file in info.siblings or []], unfiltered=True)
    _record(repository, commit, listing)
    # Asking for the commit leaves the cache's branches alone. Moving one to a snapshot without weights
    # would break the user's offline model.
    for name in listing.wanted(code):
        hf_hub_download(repository, name, revision=commit)
    for name in gguf_models(listing.files)[:1]:
        if not (path := _excerpt_path(repository, commit, name)).exists():
            _store(path, fetch_excerpt(repository, commit, name, TIMEOUT_SECONDS))
    snapshot = listing.snapshot(repository, code)
    if snapshot is None or not (snapshot.gguf or listing.wanted(code)):
        raise SourceError(
            f"{repository}: has no tokenizer, template or GGUF model. Give the model's own repository."
        )
    _record(repository, revision, listing)
    return snapshot


def _cached(repository: str, revision: str, code: bool) -> Snapshot | None:
    """What chatfuzz, or else another program, has left in the cache. Never a download known to be partial."""
    commit = revision
    with suppress(OSError):
        commit = (_repository_folder(repository) / "refs" / revision).read_text(encoding="utf-8").strip()
    if listing := _recorded(repository, revision) or _recorded(repository, commit):
        return listing.snapshot(repository, code)
    folder = _snapshot_folder(repository, commit)
    if (folder / "tokenizer_config.json").exists():
        return Snapshot(folder)
    models = gguf_models([path.relative_to(folder).as_posix() for path in folder.rglob("*")])
    return Snapshot(folder, choice_note(models), folder / models[0]) if models else None


def _record(repository: str, revision: str, listing: _Listing) -> None:
    with suppress(OSError):
        _store(_record_path(repository, revision), json.dumps(asdict(listing)).encode())


def _recorded(repository: str, revision: str) -> _Listing | None:
    try:
        return _Listing(**json.loads(_record_path(repository, revision).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)


def _record_path(repository: str, revision: str) -> Path:
    return _own_path("listings-v1", f"{repository}@{revision}").with_suffix(".json")


def _excerpt_path(repository: str, commit: str, name: str) -> Path:
    return _own_path("gguf-v1", f"{repository}@{commit}/{name}") / Path(name).name


def _own_path(kind: str, key: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE) / "chatfuzz" / kind / hashlib.sha256(key.encode()).hexdigest()


def _snapshot_folder(repository: str, commit: str) -> Path:
    return _repository_folder(repository) / "snapshots" / commit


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
