"""The versions of the libraries in use."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import metadata

LIBRARIES = ("chatfuzz", "transformers", "tokenizers", "jinja2", "sentencepiece", "hypothesis")


def library_versions() -> dict[str, str]:
    """The versions that can change a prompt or a run, read without importing anything."""
    versions = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
