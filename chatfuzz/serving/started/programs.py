"""How llama.cpp's and vLLM's servers are found and started."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from pathlib import Path

from chatfuzz.data.errors import ServingError
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.llamacpp import VARIABLE
from chatfuzz.serving.started.models import write_folder, write_gguf
from chatfuzz.serving.started.processes import HOST, Launch, running

_VLLM_SETTINGS = {
    "VLLM_TARGET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_HOST_IP": HOST,
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
}


def llamacpp(bundle: Bundle, arguments: Sequence[str] = ()) -> AbstractContextManager[str]:
    program = _find("llama-server", VARIABLE, "conda install -c conda-forge llama.cpp")

    def prepare(folder: Path, port: int) -> Launch:
        command = [program, "--model", str(write_gguf(bundle, folder / "model.gguf")), "--jinja", "--offline"]
        command += ["--threads", "1", "--parallel", "1", "--cache-ram", "0", "--gpu-layers", "0"]
        return Launch([*command, *arguments, "--host", HOST, "--port", str(port)], _environment("LLAMA_"))

    return running("llama-server", _key("llamacpp", bundle, arguments), prepare)


def vllm(bundle: Bundle, arguments: Sequence[str] = ()) -> AbstractContextManager[str]:
    program = _find("vllm", "CHATFUZZ_VLLM", "pip install vllm")

    def prepare(folder: Path, port: int) -> Launch:
        command = [program, "launch", "render", str(write_folder(bundle, folder / "model"))]
        command += ["--served-model-name", "model", *arguments, "--host", HOST, "--port", str(port)]
        return Launch(command, _environment("VLLM_API_KEY") | _VLLM_SETTINGS)

    return running("`vllm launch render`", _key("vllm", bundle, arguments), prepare)


def _find(name: str, variable: str, install: str) -> str:
    """The variable names the program, its folder or a library of it. Else it is on PATH, or beside Python."""
    given = os.environ.get(variable, "")
    if given in ("", "none"):
        found = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    else:
        place = Path(given).expanduser()
        folder = place if place.is_dir() else place.parent
        found = shutil.which(
            name, path=os.pathsep.join(map(str, (folder, folder / "bin", folder.parent / "bin")))
        )
    if found is None:
        where = "is not on PATH" if given in ("", "none") else f"is not at {given}, which {variable} names"
        raise ServingError(
            f"{name} {where}. Install it with: {install}\n"
            f"Or set {variable} to its path, or give the address of a running server."
        )
    return str(Path(found).absolute())


def _key(kind: str, bundle: Bundle, arguments: Sequence[str]) -> str:
    """Without arguments, it is the start of every key for this model."""
    model = repr((bundle.source, bundle.templates, bundle.special_tokens, bundle.files))
    parts = [model, repr(list(arguments))] if arguments else [model]
    return "-".join([kind, *(sha256(part.encode()).hexdigest()[:16] for part in parts)])


def _environment(unwanted: str) -> dict[str, str]:
    """Settings for the user's real server would give this one another model, or ask for a key."""
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
