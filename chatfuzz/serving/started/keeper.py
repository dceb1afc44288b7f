"""Run a server until a pipe is written to or closed, then stop it and remove its folder.

It is a process of its own, so the server is stopped even if chatfuzz is killed outright.
Usage: keeper.py DESCRIPTOR FOLDER COMMAND...
"""

import os
import resource
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def keep(pipe: int, folder: Path, command: list[str]) -> None:
    # A worker's cap on memory is meant for templates.
    resource.setrlimit(resource.RLIMIT_DATA, (resource.getrlimit(resource.RLIMIT_DATA)[1],) * 2)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = None
    try:
        try:
            server = subprocess.Popen(command, cwd=folder, start_new_session=True)
        except OSError as error:
            print(error, flush=True)
        while not select.select([pipe], [], [], 0.1)[0]:
            if server is None or server.poll() is not None:
                (folder / "ended").touch()
    finally:
        if server is not None:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
        shutil.rmtree(folder, ignore_errors=True)
        if not any(folder.parent.glob("*/")):
            shutil.rmtree(folder.parent, ignore_errors=True)


if __name__ == "__main__" and not os.fork():
    keep(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
