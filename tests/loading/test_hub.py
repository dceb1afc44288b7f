"""The Hub's real client against a mock on loopback. It reads its address on import, so it runs apart."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.loading.support import run_python, tiny_files, write
from tests.variants import model_folder
from tests.vocabularies import gguf_vocabulary, write_entries

COMMIT = "ab" * 20
FILES = tiny_files() | {
    "chat_template.jinja": "from the file",
    "additional_chat_templates/tool_use.jinja": "tools",
    "config.json": "{}",
    "model.safetensors": "weights",
    "modeling.py": "code",
}
SCRIPT = """
import sys
from chatfuzz.data.errors import SourceError
from chatfuzz.loading.sources import load
from chatfuzz.loading import hub
hub.FIRST_PAUSE = 0
for source in sys.argv[1:]:
    try:
        bundle = load(source)
        print(bundle.revision, sorted(bundle.templates.values()), len(bundle.tokenizer), *bundle.notes)
    except SourceError as error:
        print(error)
"""
LOADED = f"{COMMIT} ['from the file', 'tools'] 4"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        name = self.path.partition(f"/resolve/{COMMIT}/")[2]
        if self.server.busy and self.path.startswith("/api/models"):
            self.server.busy -= 1
            self.answer(429)
        elif "/missing" in self.path:
            self.answer(404, code="RepoNotFound")
        elif "/revision/typo" in self.path:
            self.answer(404, code="RevisionNotFound")
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in self.server.files]
            self.answer(200, json.dumps({"id": "maker/model", "sha": COMMIT, "siblings": siblings}))
        elif "/gated" in self.path or ("/partial" in self.path and name == "chat_template.jinja"):
            self.answer(403, code="GatedRepo")
        elif name not in self.server.files:
            self.answer(404, code="EntryNotFound")
        else:
            self.answer(200, self.server.files[name])

    do_HEAD = do_GET

    def answer(self, status, text="", code=None):
        content = text.encode() if isinstance(text, str) else text
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        if code:
            self.send_header("X-Error-Code", code)
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(content)
                self.server.sent += len(content)

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.paths = []
        self.home = home
        self.files = FILES
        self.sent = self.busy = 0

    def load(self, *sources, offline="0"):
        done = run_python(
            SCRIPT,
            *sources,
            HF_ENDPOINT=f"http://127.0.0.1:{self.server_port}",
            HF_HOME=str(self.home),
            HF_HUB_CACHE=str(self.home / "hub"),
            HF_HUB_OFFLINE=offline,
            HF_TOKEN="",
            CHATFUZZ_LLAMACPP="none",
            no_proxy="127.0.0.1",
        )
        assert done.stderr == ""
        return done.stdout.splitlines()

    def close(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def hub(tmp_path):
    server = Hub(tmp_path)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.close()


def test_a_branch_is_resolved_and_its_commit_then_needs_no_network(hub):
    assert hub.load("maker/model") == [LOADED]
    assert not [path for path in hub.paths if path.endswith((".safetensors", ".py"))]
    hub.paths.clear()
    assert hub.load(f"maker/model@{COMMIT}") == [LOADED]
    assert hub.paths == []


def test_without_the_hub_only_complete_downloads_are_used(hub):
    hub.load("maker/model", "maker/partial")
    cached, other = hub.load("maker/model", "maker/other", offline="1")
    assert cached.startswith(LOADED) and "cached files" in cached
    assert "HF_HUB_OFFLINE is set" in other
    hub.close()
    cached, partial = hub.load("maker/model", f"maker/partial@{COMMIT}")
    assert cached.startswith(LOADED)
    assert "maker/partial: is not in the cache" in partial and "could not be reached" in partial


@pytest.mark.parametrize("absent", [None, "config.json"])
def test_what_another_program_cached_works_offline(hub, absent):
    repository = hub.home / "hub" / "models--maker--model"
    for name, text in FILES.items():
        if name != absent:
            write(repository / "snapshots" / COMMIT / name, text)
    write(repository / "refs" / "main", COMMIT)
    assert hub.load("maker/model", offline="1")[0].startswith(LOADED)


def test_each_refusal_has_its_own_message(hub):
    missing, gated, typo = hub.load("maker/missing", "maker/gated", "maker/model@typo")
    assert missing.startswith("maker/missing: is no local path, and was not found on the Hub")
    assert gated.startswith("maker/gated: is gated") and "HF_TOKEN" in gated
    assert typo.startswith("maker/model: has no revision 'typo'")


def test_a_repository_of_gguf_files_loads_without_its_weights(hub, tmp_path):
    entries = gguf_vocabulary(model_folder("chatml"), "gpt-2")
    model = write_entries(tmp_path / "model.gguf", entries, "from GGUF").read_bytes() + bytes(64 << 20)
    names = ["big/a-00001-of-00002.gguf", "big/a-00002-of-00002.gguf", "config.json", "a-mmproj.gguf"]
    hub.files = dict.fromkeys(names, "") | {"b-Q4.gguf": model}
    loaded, gated = hub.load("maker/model", "maker/gated")
    assert loaded.startswith(f"{COMMIT} ['from GGUF'] 504 Of 2 GGUF models, only b-Q4.gguf was read.")
    assert gated.startswith("maker/gated: is gated")
    assert hub.sent < len(model)
    assert hub.load(f"maker/model@{COMMIT}", offline="1") == [loaded]
    hub.files = {"README.md": ""}
    assert "has no tokenizer, template or GGUF model" in hub.load("maker/empty")[0]


def test_a_listing_of_an_earlier_release_serves_offline_and_is_renewed_online(hub):
    hub.load("maker/model")
    for path in hub.home.glob("assets/chatfuzz/listings-v1/*.json"):
        write(path, {"commit": COMMIT, "files": list(tiny_files())})
    assert hub.load("maker/model", offline="1")[0].startswith(LOADED)
    hub.files = FILES | {"processor_config.json": "{}"}
    assert hub.load(f"maker/model@{COMMIT}") == [LOADED]
    assert hub.paths[-1].endswith("processor_config.json")


def test_a_busy_hub_is_waited_for_only_when_nothing_is_cached(hub):
    hub.busy = 2
    assert hub.load("maker/model") == [LOADED]
    hub.busy = 100
    assert "cached files" in hub.load("maker/model")[0]
    assert hub.busy == 99


def test_a_pinned_commit_is_fetched_without_the_api(hub):
    hub.busy = 100
    pinned, branch = hub.load(f"maker/model@{COMMIT}", "maker/other")
    assert pinned.startswith(LOADED) and "usual names" in pinned
    assert "HTTP 429" in branch
