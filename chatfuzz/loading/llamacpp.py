"""Find the installed llama.cpp, and ask it about a GGUF file's vocabulary."""

from __future__ import annotations

import ctypes.util
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from chatfuzz.data.errors import SourceError

VARIABLE = "CHATFUZZ_LLAMACPP"

_LIBRARIES = ("libllama.so", "libllama.so.0", "libllama.dylib", "llama.dll")
_PROGRAMS = ("llama-server", "llama-cli", "llama-tokenize")
_GUEST = Path(__file__).with_name("llamacpp_guest.py")


class Stopped(SourceError):
    """llama.cpp gave up. The message is its own last complaint."""


def find_library() -> str | None:
    """The one that `CHATFUZZ_LLAMACPP` names, or else the one that comes with the programs on `PATH`."""
    given = os.environ.get(VARIABLE)
    if given == "none":
        return None
    if not given:
        installed = (library for place in _places() if (library := _library_near(place)))
        return next(installed, None) or ctypes.util.find_library("llama")
    path = Path(given).expanduser()
    library = str(path) if path.is_file() and path.name.startswith(_LIBRARIES) else _library_near(path)
    if library is None:
        raise SourceError(
            f"{VARIABLE}: there is no llama.cpp library at or beside {given}. "
            "Give the path of libllama, of its folder or of llama-server, or `none`."
        )
    return library


def _places() -> Iterator[Path]:
    yield from map(Path, filter(None, map(shutil.which, _PROGRAMS)))
    binding = importlib.util.find_spec("llama_cpp")
    if binding and binding.origin:
        yield Path(binding.origin)


def _library_near(place: Path) -> str | None:
    if not place.exists():
        return None
    folder = place.resolve() if place.is_dir() else place.resolve().parent
    folders = (folder, folder / "lib", folder.parent / "lib", folder.parent / "lib64")
    return next((str(f / name) for f in folders for name in _LIBRARIES if (f / name).is_file()), None)


class Guest:
    """llama.cpp with one vocabulary loaded. A forked worker starts its own on first use."""

    def __init__(self, library: str, excerpt: bytes) -> None:
        self._library = library
        self._excerpt = excerpt
        self._running: dict[int, _Process] = {}

    def ask(self, method: str, *arguments: Any) -> Any:
        pid = os.getpid()
        if pid not in self._running:
            self._running[pid] = _Process(self._library, self._excerpt)
        try:
            return self._running[pid].ask(method, *arguments)
        except BaseException:
            # After an interruption, the next answer would be to this question.
            self._running.pop(pid).close()
            raise


class _Process:
    def __init__(self, library: str, excerpt: bytes) -> None:
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.TemporaryDirectory(prefix="chatfuzz-") as folder:
            file = Path(folder) / "vocabulary.gguf"
            file.write_bytes(excerpt)
            self._child = subprocess.Popen(
                [sys.executable, "-I", _GUEST, library, file],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=os.environ | {"GGML_NO_BACKTRACE": "1"},
            )
            self.close = weakref.finalize(self, _stop, self._child, self._log, os.getpid())
            # The first answer shows that the file has been read.
            self.ask("decode", [])

    def ask(self, *question: Any) -> Any:
        questions, answers = self._child.stdin, self._child.stdout
        assert questions is not None and answers is not None
        with self._lock:
            with suppress(BrokenPipeError):
                questions.write(json.dumps(question).encode() + b"\n")
                questions.flush()
            answer = answers.readline()
        if not answer:
            status = self._child.wait()
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").splitlines()
            said = [line for line in lines if re.search(r"error\b|what\(\)|ASSERT", line, re.IGNORECASE)]
            raise Stopped(said[0].strip()[:300] if said else f"it ended with status {status}")
        return json.loads(answer)


def _stop(child: subprocess.Popen[bytes], log: IO[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError), log, child:
            child.kill()
