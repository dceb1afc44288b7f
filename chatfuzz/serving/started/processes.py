"""The life of a server that chatfuzz starts: it runs for as long as anything in this run needs it."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from shutil import rmtree

import httpx
from filelock import FileLock

from chatfuzz.data.errors import ServingError
from chatfuzz.loading.workers import tell

HOST = "127.0.0.1"
START_SECONDS = 600
_STOP_SECONDS = 10
_KEEPER = Path(__file__).with_name("keeper.py")


@dataclass(frozen=True)
class Launch:
    command: Sequence[str | Path]
    environment: dict[str, str]


@dataclass
class _Pool:
    """Forked workers inherit it, and find in its folder what another of them has started."""

    pipe: tuple[int, int] = field(default_factory=os.pipe)
    folder: Path = field(default_factory=lambda: Path(tempfile.gettempdir()) / f"chatfuzz-{uuid.uuid4().hex}")
    users: int = 0

    def stop(self) -> None:
        os.write(self.pipe[1], b".")
        for end in self.pipe:
            os.close(end)
        deadline = time.monotonic() + _STOP_SECONDS
        while any(self.folder.glob("*/address")) and time.monotonic() < deadline:
            time.sleep(0.02)
        rmtree(self.folder, ignore_errors=True)


_pool: _Pool | None = None


@contextmanager
def sharing() -> Iterator[_Pool]:
    """Servers that are started within the block, here or in a forked worker, last until it ends."""
    global _pool
    pool = _pool = _pool or _Pool()
    pool.users += 1
    try:
        yield pool
    finally:
        pool.users -= 1
        if not pool.users:
            _pool = None
            pool.stop()


@contextmanager
def running(
    name: str, key: str, prepare: Callable[[Path, int], Launch], ready: str = "/health"
) -> Iterator[str]:
    """The address of a server whose key starts with this one. `prepare` gets its folder and its port."""
    if not hasattr(os, "fork"):
        raise ServingError(f"chatfuzz cannot start {name} on this system. Start it, and give its address.")
    with sharing() as pool:
        pool.folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(pool.folder / "lock"):
            started = sorted(pool.folder.glob(f"{key}*/address"))
            folder = started[0].parent if started else _start(pool, pool.folder / key, prepare)
        address = (folder / "address").read_text()
        _wait(name, folder, address + ready)
        yield address


def _start(pool: _Pool, folder: Path, prepare: Callable[[Path, int], Launch]) -> Path:
    folder.mkdir(exist_ok=True)
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
        launch = prepare(folder, port)
    with (folder / "log").open("wb") as log:
        subprocess.run(
            [sys.executable, "-I", _KEEPER, str(pool.pipe[0]), folder, *launch.command],
            env=launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=pool.pipe[:1],
            start_new_session=True,
            check=True,
        )
    (folder / "address").write_text(f"http://{HOST}:{port}")
    return folder


def _wait(name: str, folder: Path, url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False, verify=False) as client:
        while not _answers(client, url):
            ended = (folder / "ended").exists()
            if ended or time.monotonic() > deadline:
                lines = (folder / "log").read_text(errors="replace").strip().splitlines()[-12:]
                how = "ended" if ended else f"did not start in {START_SECONDS} seconds"
                raise ServingError("\n".join([f"{name} {how}. The end of its log:", *lines]))
            tell(lambda: f"starting {name}")
            time.sleep(0.1)


def _answers(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
