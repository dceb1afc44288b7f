"""The files that make a user's repository a chatfuzz project.

None configures pytest: the plugin collects `properties/` and `regressions/` beside `families/` by itself.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path
from textwrap import indent
from urllib.parse import urlsplit

from chatfuzz.contracts.family import family_folders, load_family
from chatfuzz.data.errors import ContractError
from chatfuzz.storage import files
from chatfuzz.storage.project import Project
from chatfuzz.storage.wheel import wheel, wheel_name

REQUIREMENTS = "requirements-chatfuzz.txt"

_WORKFLOWS = ("chatfuzz.yml", "chatfuzz-nightly.yml")
_PINNED = ("transformers", "tokenizers", "jinja2", "hypothesis")
_EXTRAS = {"minijinja": "minijinja", "mistral-common": "mistral"}
"""Each kind of spec that needs a package of that name, with the extra that brings it."""
_STARTED = {"llamacpp": r"llamacpp", "vllm": r"vllm(:[\w,]+)?"}
"""The specs for which chatfuzz starts a server."""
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
    data = {name: text.encode() for name, text in contents.items()}
    if workflows:
        specs = _specs(Project(root))
        data |= {name: text.encode() for name, text in workflow_files(_INSTALL, specs).items()}
        data |= {} if _is_taken(root / REQUIREMENTS) else _requirements(specs)
    missing = {root / name: content for name, content in data.items() if not _is_taken(root / name)}
    for path, content in missing.items():
        files.write_bytes(path, content)
    return list(missing)


def workflow_files(install: str, specs: Collection[str] = ()) -> dict[str, str]:
    """The GitHub workflows by path, with the shell commands that install chatfuzz, and the specs' servers."""
    setup = _starter("setup.yml").replace("@INSTALL@", indent(install, " " * 10).lstrip())
    servers = [name for name, form in _STARTED.items() if any(re.fullmatch(form, spec) for spec in specs)]
    models = "".join(_starter(f"{name}.yml") for name in ("models", *servers))
    return {
        f".github/workflows/{name}": _starter(name)
        .replace("- @SETUP@", setup.strip())
        .replace("- @MODELS@", models.strip())
        for name in _WORKFLOWS
    }


def _specs(project: Project) -> set[str]:
    """Every adapter, engine and parser that a family names."""
    specs: set[str | None] = set()
    for folder in family_folders(project.families_dir):
        with suppress(ContractError):  # The gate reports it.
            contract = load_family(folder).contract
            specs.update(table.spec for table in (contract.adapter, contract.parser) if table)
            specs.update(contract.adapter.engines if contract.adapter else ())
    return set(filter(None, specs))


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


def _requirements(specs: Collection[str]) -> dict[str, bytes]:
    """The requirements file, and chatfuzz itself if it came from a folder that CI cannot reach."""
    kinds = {spec.partition(":")[0] for spec in specs}
    packages = [name for name in _EXTRAS if name in kinds]
    extras = f"[{','.join(_EXTRAS[name] for name in packages)}]" if packages else ""
    remote = requirement(metadata.distribution("chatfuzz").read_text("direct_url.json"))
    copy = f".github/{wheel_name()}"
    libraries = [*_PINNED, *packages, *kinds & {"sglang"}]
    text = (
        _starter("requirements.txt")
        .replace("@CHATFUZZ@", remote.replace(" @ ", f"{extras} @ ", 1) if remote else f"./{copy}{extras}")
        .replace("@LIBRARIES@", "\n".join(map(_pinned, libraries)))
    )
    return {REQUIREMENTS: text.encode()} | ({} if remote else {copy: wheel()})


def _pinned(name: str) -> str:
    installed = next(iter(metadata.distributions(name=name)), None)
    return f"{name}=={installed.version}" if installed else name


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _starter(name: str) -> str:
    return (resources.files("chatfuzz.storage") / "starter" / name).read_text(encoding="utf-8")
