import os
import subprocess

from chatfuzz.data.case import Case
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference

TEMPLATE = "{% for m in messages %}<{{ m.role }}>\n{{ m.content }}\n{% endfor %}"
CASES = {
    "endings": Case([{"role": "user", "content": "a\r\nb\nc"}]),
    "plain": Case([{"role": "user", "content": "Алматы"}]),
}


def bare(template=TEMPLATE):
    return Reference(Bundle("t.jinja", {"default": template}))


def tree(folder):
    """Every stored file's bytes."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.suffix in (".json", ".txt")}


def git(folder, *arguments):
    settings = ["user.name=t", "user.email=t@example.com", "core.autocrlf=true", "core.safecrlf=false"]
    options = [part for setting in settings for part in ("-c", setting)]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    environment["GIT_CONFIG_GLOBAL"] = os.devnull
    done = subprocess.run(
        ["git", *options, *arguments], cwd=folder, env=environment, check=True, capture_output=True, text=True
    )
    return done.stdout


def windows_clone(folder):
    """Commit a folder and clone it, as git does on Windows."""
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "all")
    git(folder, "clone", ".", "../clone")
    return folder.parent / "clone"
