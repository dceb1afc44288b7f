"""The two installation steps of `servers.mk` that are more than a command."""

import asyncio
import re
import sys
from importlib.metadata import requires

GPU_ONLY = re.compile(
    r"(?i)torch|numba|nvidia|nvtx|pynv|flashinfer|apache-tvm|tilelang|fastsafetensors|instanttensor"
    r"|quack|tokenspeed|humming"
)


def conda(prefix, spec):
    """Install a conda-forge package with the rattler library, for a machine without micromamba."""
    from rattler import VirtualPackage, install, solve

    async def run():
        records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)

    asyncio.run(run())


def vllm_requirements():
    """Print what the installed vLLM needs in order to render prompts on a CPU."""
    for requirement in requires("vllm"):
        if "extra ==" not in requirement and not GPU_ONLY.match(requirement):
            print(requirement)


if __name__ == "__main__":
    {"conda": conda, "vllm-requirements": vllm_requirements}[sys.argv[1]](*sys.argv[2:])
