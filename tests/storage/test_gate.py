"""The lock, the snapshots and their approval."""

import json
import shutil
from dataclasses import replace
from datetime import date

import pytest

from chatfuzz.baseline.approvals import approve, pending_changes, read_record
from chatfuzz.baseline.lock import compare, make_lock, read_lock, write_lock
from chatfuzz.baseline.snapshots import compare_snapshots, write_snapshots
from chatfuzz.data.case import Case
from chatfuzz.data.errors import ChatfuzzError, StorageError
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import load
from chatfuzz.storage.files import sha256
from tests.reports.samples import smollm3
from tests.storage.helpers import CASES, TEMPLATE, bare, tree, windows_clone


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "family"
    write_lock(folder, make_lock(bare().bundle, {}))
    write_snapshots(folder, bare(), CASES)
    return folder


def local(folder):
    paths = {name: folder / name for name in ("t.jinja", "tokenizer.json")}
    return Bundle("t.jinja", {"default": paths["t.jinja"].read_bytes().decode()}, files=paths)


def test_each_changed_artifact_is_named(tmp_path):
    (tmp_path / "t.jinja").write_text(TEMPLATE)
    (tmp_path / "tokenizer.json").write_text("{}")
    serving = {"runtime": "vllm", "since": date(2025, 1, 1), "generation": {"top_k": 1}}
    write_lock(tmp_path, make_lock(local(tmp_path), serving))
    lock = read_lock(tmp_path)
    assert lock.templates["default"].sha256 == sha256((tmp_path / "t.jinja").read_bytes())
    assert compare(lock, make_lock(local(tmp_path), serving)) == ([], [])

    (tmp_path / "tokenizer.json").write_text("{ }")
    bundle = replace(local(tmp_path), revision="abc", templates={"default": TEMPLATE + " ", "tool_use": "x"})
    problems, notes = compare(lock, make_lock(bundle, serving | {"generation": {"top_k": True}}))
    names = {
        "revision",
        "serving.generation.top_k",
        "template default",
        "template tool_use",
        "tokenizer.json",
    }
    assert ({problem.name for problem in problems}, notes) == (names, [])


def test_a_library_version_is_only_a_note(folder):
    lock = read_lock(folder)
    lock.versions["transformers"] = "0.1"
    write_lock(folder, lock)
    pending = pending_changes(folder, bare(), {})
    assert pending.problems == []
    assert "transformers was 0.1" in pending.notes[0]
    approve(folder, pending, "upgrade")
    assert not pending_changes(folder, bare(), {})


def test_a_missing_or_edited_lock_is_noticed(folder):
    path = folder / "lock.json"
    path.write_text(path.read_text().replace("m.role", "m.name"))
    with pytest.raises(StorageError, match=r"lock\.json.*edited by hand"):
        read_lock(folder)
    path.unlink()
    assert [problem.name for problem in pending_changes(folder, bare(), {}).problems] == ["lock.json"]


def test_a_lock_without_the_text_still_notices_an_edit():
    lock = make_lock(Bundle("s", {"default": TEMPLATE}), {}, keep_template=False)
    assert "m.role" not in lock.model_dump_json()
    assert compare(lock, make_lock(Bundle("s", {"default": TEMPLATE}), {}, keep_template=False)) == ([], [])
    problems, _ = compare(lock, make_lock(Bundle("s", {"default": TEMPLATE + "!"}), {}))
    assert [problem.name for problem in problems] == ["template default"]


def test_a_windows_checkout_changes_nothing(folder):
    (folder / "t.jinja").write_bytes(TEMPLATE.encode())
    (folder / "tokenizer.json").write_bytes(b"{\n}\n")
    write_lock(folder, make_lock(local(folder), {}))
    clone = windows_clone(folder)
    assert all(
        b"\r\n" in (clone / name).read_bytes() for name in ("lock.json", "t.jinja", "snapshots/plain.json")
    )
    assert (clone / "snapshots/endings.prompt.txt").read_bytes() == b"<user>\na\r\nb\nc\n"
    pending = pending_changes(clone, Reference(local(clone)), {})
    assert pending.problems == []
    assert ["line endings" in note for note in pending.notes] == [True] * 3


def test_a_converted_prompt_names_the_cause(folder):
    (folder / "snapshots/.gitattributes").unlink()
    problems = compare_snapshots(windows_clone(folder), bare())
    assert [problem.name for problem in problems if ".gitattributes" in problem.message] == list(CASES)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("plain.prompt.txt", None, "is missing"),
        ("plain.json", None, "is missing"),
        ("plain.prompt.txt", ("user", "User"), "edited by hand"),
        ("plain.json", ("true", "false"), "edited by hand"),
    ],
)
def test_a_missing_or_edited_snapshot_is_a_problem_until_approved(folder, name, edit, message):
    path = folder / "snapshots" / name
    if edit:
        path.write_text(path.read_text("utf-8").replace(*edit), "utf-8")
    else:
        path.unlink()
    (problem,) = compare_snapshots(folder, bare())
    assert (problem.name, message in problem.message) == ("plain", True)
    approve(folder, pending_changes(folder, bare(), {}), "r")
    assert compare_snapshots(folder, bare()) == []


def test_a_case_edited_into_nonsense_is_named(folder):
    path = folder / "snapshots/plain.json"
    path.write_bytes(path.read_bytes().replace(b'"messages"', b'"m"'))
    with pytest.raises(ChatfuzzError, match=r"plain\.json.*messages"):
        compare_snapshots(folder, bare())


def test_deleted_snapshots_are_missed_and_can_be_restored(folder):
    before = tree(folder / "snapshots")
    shutil.rmtree(folder / "snapshots")
    assert [problem.name for problem in compare_snapshots(folder, bare())] == list(CASES)
    approve(folder, pending_changes(folder, bare(), {}, CASES), "r")
    assert tree(folder / "snapshots") == before


def test_a_change_needs_an_approval_with_a_reason(folder):
    changed = bare(TEMPLATE.replace(">", "> "))
    before = tree(folder)
    pending = pending_changes(folder, changed, {})
    evidence = pending.problems[-1].evidence
    assert (evidence.expected.text, evidence.actual.text, evidence.char) == (
        "<user>\nАлматы\n",
        "<user> \nАлматы\n",
        6,
    )
    with pytest.raises(StorageError, match="approve"):
        write_snapshots(folder, changed, CASES)
    with pytest.raises(StorageError, match="reason"):
        approve(folder, pending, "")
    assert tree(folder) == before

    first = approve(folder, pending, "a space")
    assert [(entry.name, entry.reason) for entry in first] == [
        (n, "a space") for n in ("template default", *CASES)
    ]
    assert first[-1].sha256 == sha256((folder / "snapshots/plain.json").read_bytes())
    assert approve(folder, pending_changes(folder, changed, {}), "nothing") == []
    second = approve(folder, pending_changes(folder, bare(), {}), "back")
    assert read_record(folder).approvals == first + second


def test_approving_a_broken_template_keeps_the_cases(folder):
    before = tree(folder / "snapshots")
    broken = bare("{{ raise_exception('no') }}")
    assert "no longer renders" in compare_snapshots(folder, broken)[0].message
    approve(folder, pending_changes(folder, broken, {}), "r")
    assert compare_snapshots(folder, broken) == []
    assert "now renders" in compare_snapshots(folder, bare())[0].message
    approve(folder, pending_changes(folder, bare(), {}), "r")
    assert tree(folder / "snapshots") == before


def test_a_snapshot_name_stays_in_its_folder(folder):
    with pytest.raises(StorageError, match="snapshot name"):
        write_snapshots(folder, bare(), {"../x": CASES["plain"]})


def test_another_vocabulary_shows_in_the_ids(tmp_path):
    reference, case = smollm3(), Case([{"role": "user", "content": "Алматы"}])
    write_snapshots(tmp_path, reference, {"one": case})
    assert compare_snapshots(tmp_path, reference) == []
    ids = reference.direct_ids(case)
    stored = json.loads((tmp_path / "snapshots/one.json").read_bytes())["tokens"]
    assert stored["tail"]["ids"] == ids[-12:]
    assert stored["boundaries"][0] == {"at": 0, "ids": ids[:3], "text": "<|im_start|>system\n"}

    other = Reference(
        replace(reference.bundle, tokenizer=load("HuggingFaceTB/SmolLM2-135M-Instruct").tokenizer)
    )
    (problem,) = compare_snapshots(tmp_path, other)
    assert "IDs changed" in problem.message
    assert (problem.evidence.expected.ids, problem.evidence.actual.ids) == (ids, other.direct_ids(case))
    (problem,) = compare_snapshots(tmp_path, Reference(replace(reference.bundle, tokenizer=None)))
    assert "no longer a tokenizer" in problem.message
