"""Real servers for tests that need an address. `servers.mk` installs them and names their programs."""

import os
import subprocess
from contextlib import contextmanager

from chatfuzz.serving.started import programs
from chatfuzz.serving.started.models import write_gguf
from chatfuzz.serving.started.processes import HOST, Launch, running


def program(variable):
    if variable not in os.environ:
        raise RuntimeError(f"{variable} is not set. `make test-servers` installs the server and sets it.")
    return os.environ[variable]


@contextmanager
def llamacpp(bundle, *arguments):
    with programs.llamacpp(bundle, arguments) as address:
        yield f"llamacpp:{address}"


@contextmanager
def llamacpp_router(**bundles):
    def prepare(folder, port):
        (folder / "models").mkdir()
        for name, bundle in bundles.items():
            write_gguf(bundle, folder / "models" / f"{name}.gguf")
        command = [program("CHATFUZZ_TEST_LLAMACPP"), "--models-dir", folder / "models", "--offline"]
        command += ["--jinja", "--threads", "1", "--parallel", "1", "--host", HOST, "--port", str(port)]
        return Launch(command, os.environ | {"HOME": str(folder), "LLAMA_CACHE": str(folder / "cache")})

    with running("llama-server", f"router-{'+'.join(bundles)}.", prepare) as address:
        yield f"llamacpp:{address}"


@contextmanager
def vllm(bundle, *arguments):
    with programs.vllm(bundle, arguments) as address:
        yield f"vllm:{address}"


@contextmanager
def ollama(bundle, folder):
    (folder / "Modelfile").write_text(f"FROM {write_gguf(bundle, folder / 'model.gguf')}\n")
    environment = os.environ | {"HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}

    def prepare(_, port):
        environment["OLLAMA_HOST"] = f"{HOST}:{port}"
        return Launch([program("CHATFUZZ_TEST_OLLAMA"), "serve"], environment)

    with running("ollama", f"ollama-{folder.name}.", prepare, "/api/version") as address:
        create = [program("CHATFUZZ_TEST_OLLAMA"), "create", "model"]
        subprocess.run(create, cwd=folder, env=environment, check=True, capture_output=True)
        yield f"ollama:{address}"
