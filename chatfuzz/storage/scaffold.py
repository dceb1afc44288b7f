"""The files that make a user's repository a chatfuzz project.

None configures pytest: the plugin collects `properties/` and `regressions/` beside `families/` by itself.
"""

from __future__ import annotations

import json
from importlib import metadata, resources
from pathlib import Path
from textwrap import indent
from urllib.parse import urlsplit

from chatfuzz.storage import files

REQUIREMENTS = "requirements-chatfuzz.txt"

_WORKFLOWS = ("chatfuzz.yml", "chatfuzz-nightly.yml")
_PINNED = ("transformers", "tokenizers", "jinja2", "hypothesis")
_INSTALL = (
    f"pip install -r {REQUIREMENTS}\n"
    f'pip show --quiet chatfuzz || {{ echo "::error::Name chatfuzz\'s URL in {REQUIREMENTS}"; exit 1; }}'
)


def write_scaffold(root: Path, workflows: bool = False) -> list[Path]:
    """Write the files that are missing, and return their paths. Nothing is overwritten."""
    contents = {"regressions/README.md": _starter("regressions.md")}
    # chatfuzz's own repository has the built-in properties in this very folder.
    if (root / "properties").resolve() != Path(str(resources.files("chatfuzz.properties"))).resolve():
        contents |= {f"properties/{name}": _starter(f"{name}.txt") for name in ("built_in.py", "own.py")}
    if workflows:
        contents |= workflow_files(_INSTALL) | {REQUIREMENTS: _requirements()}
    missing = {root / name: text for name, text in contents.items() if not _is_taken(root / name)}
    for path, text in missing.items():
        files.write_bytes(path, text.encode())
    return list(missing)


def workflow_files(install: str) -> dict[str, str]:
    """The GitHub workflows by path, with the shell commands that install chatfuzz."""
    setup = _starter("setup.yml").replace("@INSTALL@", indent(install, " " * 10).lstrip())
    return {
        f".github/workflows/{name}": _starter(name).replace("- @SETUP@", setup.strip()) for name in _WORKFLOWS
    }


def requirement(direct_url: str | None) -> str | None:
    """What installs this same chatfuzz on another machine, from the record that pip keeps (PEP 610)."""
    record = json.loads(direct_url or "{}")
    address = urlsplit(record.get("url", ""))
    if address.scheme not in ("https", "ssh"):
        return None
    if address.netloc.rpartition("@")[0] != "git":  # Any other user's name may be a token.
        address = address._replace(netloc=address.netloc.rpartition("@")[2])
    url = address._replace(query="").geturl()
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"chatfuzz @ {url}"


def _requirements() -> str:
    own = requirement(metadata.distribution("chatfuzz").read_text("direct_url.json"))
    return (
        _starter("requirements.txt")
        .replace("@CHATFUZZ@", own or "# Complete this line:\n# chatfuzz @ git+https://HOST/PATH.git@COMMIT")
        .replace("@LIBRARIES@", "\n".join(f"{name}=={metadata.version(name)}" for name in _PINNED))
    )


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _starter(name: str) -> str:
    return (resources.files("chatfuzz.storage") / "starter" / name).read_text(encoding="utf-8")
