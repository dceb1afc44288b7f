"""The installed chatfuzz as a wheel, for a project whose CI has no other way to get it."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from importlib import metadata, resources
from pathlib import Path

_PACKAGES = ("chatfuzz", "chatfuzz.families", "chatfuzz.properties", "chatfuzz.strategies")
"""In a checkout, each lies in a folder of its own."""
_WHEEL = "Wheel-Version: 1.0\nGenerator: chatfuzz\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel_name() -> str:
    return f"chatfuzz-{metadata.version('chatfuzz')}-py3-none-any.whl"


def wheel() -> bytes:
    own = metadata.distribution("chatfuzz")
    contents = {}
    for package in _PACKAGES:
        folder = Path(str(resources.files(package)))
        for path in folder.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                contents[f"{package.replace('.', '/')}/{path.relative_to(folder).as_posix()}"] = (
                    path.read_bytes()
                )
    about = f"chatfuzz-{own.version}.dist-info"
    stated = {
        "METADATA": own.read_text("METADATA") or own.read_text("PKG-INFO"),
        "entry_points.txt": own.read_text("entry_points.txt"),
        "WHEEL": _WHEEL,
    }
    contents |= {f"{about}/{name}": (text or "").encode() for name, text in stated.items()}
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in sorted(contents.items())]
    contents[f"{about}/RECORD"] = "".join([*record, f"{about}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(contents.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
