"""Start real servers on loopback with telemetry off. `servers.mk` installs them and names their programs."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.servers.models import write_folder, write_gguf

HOST = "127.0.0.1"
START_SECONDS = 600


def program(variable):
    if variable not in os.environ:
        raise RuntimeError(f"{variable} is not set. `make test-servers` installs the server and sets it.")
    return os.environ[variable]


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, ready, folder, **environment):
    """Run a server until the block ends. `ready` is a URL that answers once it has started."""
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command,
            env=os.environ | environment,
            cwd=folder,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(ready):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.2)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def llamacpp(bundle, pre_tokenizer, folder, *options):
    model = write_gguf(bundle, pre_tokenizer, folder / "model.gguf")
    port = free_port()
    command = [
        program("CHATFUZZ_TEST_LLAMACPP"),
        "-m",
        model,
        "--host",
        HOST,
        "--port",
        str(port),
        "--offline",
    ]
    command += ["--no-ui", "--jinja", "--threads", "1", "--parallel", "1", "--cache-ram", "0", *options]
    with running(command, f"http://{HOST}:{port}/health", folder):
        yield f"llamacpp:http://{HOST}:{port}"


@contextmanager
def vllm(bundle, folder, *options):
    port = free_port()
    command = [
        program("CHATFUZZ_TEST_VLLM"),
        "launch",
        "render",
        write_folder(bundle, folder),
        "--host",
        HOST,
    ]
    command += ["--port", str(port), "--served-model-name", "model", *options]
    with running(
        command,
        f"http://{HOST}:{port}/health",
        folder,
        VLLM_TARGET_DEVICE="cpu",
        CUDA_VISIBLE_DEVICES="",
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_HOST_IP=HOST,
        HF_HUB_OFFLINE="1",
    ):
        yield f"vllm:http://{HOST}:{port}"


@contextmanager
def ollama(bundle, pre_tokenizer, folder):
    model = write_gguf(bundle, pre_tokenizer, folder / "model.gguf")
    (folder / "Modelfile").write_text(f"FROM {model}\n")
    address = f"{HOST}:{free_port()}"
    environment = {"HOME": str(folder), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    with running(
        [program("CHATFUZZ_TEST_OLLAMA"), "serve"], f"http://{address}/api/version", folder, **environment
    ):
        create = [program("CHATFUZZ_TEST_OLLAMA"), "create", "model"]
        subprocess.run(create, cwd=folder, env=os.environ | environment, check=True, capture_output=True)
        yield f"ollama:http://{address}"
