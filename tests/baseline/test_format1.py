"""A project that 0.1.0 wrote opens whole. The files under format1/ are as it left them."""

import json
import shutil
from pathlib import Path

import pytest

from chatfuzz.data.versions import library_versions
from tests.cli.support import edit, new_findings, read

STORED = Path(__file__).with_name("format1")


@pytest.fixture
def stored(tmp_path):
    """Under their own names, the folders would make this one a project."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    for name in ("families", "regressions"):
        (tmp_path / f"stored-{name}").rename(tmp_path / name)
    shutil.copytree(tmp_path / "waiting", tmp_path / ".chatfuzz/findings")
    for lock in tmp_path.glob("families/*/lock.json"):
        lock.write_text(json.dumps(read(lock) | {"versions": library_versions()}), "utf-8")
    return tmp_path


def contents(root):
    return {path: path.read_bytes() for path in root.glob("[fr]*/**/*") if path.is_file()}


def test_its_gate_is_green_with_every_regression_matched_and_no_file_changed(cli, stored):
    before = contents(stored)
    assert cli("check", "--json", "out.json").status == 0
    known = {(t["family"], f["id"]) for t in read("out.json")["targets"] for f in t["findings"] if f["known"]}
    assert known == {(path.parent.name, path.stem) for path in stored.glob("regressions/*/*.json")}
    assert ("tuned", "layout_as_declared-1b640620") in known and contents(stored) == before


def test_its_regressions_excuse_only_their_own_damage(cli, stored):
    edit(stored / "gateway.py", '== "user"', 'in ("user", "system")')
    assert cli("check", "--family", "served", "--examples", "100", "--json", "out.json").status == 1
    assert {f["damage"] for f in new_findings("out.json") if f["severity"] == "error"} == {
        "white space changed"
    }


def test_its_approved_template_holds_the_wording(cli, stored):
    assert (
        cli("check", "tuned.jinja", "--family", "base", "--examples", "0", "--json", "out.json").status == 1
    )
    assert "layout_as_declared" in [finding["property"] for finding in new_findings("out.json")]


def test_another_transformers_than_its_locks_fails_until_samples_are_approved(cli, stored):
    lock, contract = stored / "families/served/lock.json", stored / "families/served/family.toml"
    lock.write_text(
        json.dumps(read(lock) | {"versions": library_versions() | {"transformers": "4.0"}}), "utf-8"
    )
    before, gate = contract.read_bytes(), ("check", "--family", "served", "--examples", "0")
    assert cli(*gate).status == 1
    assert cli("approve", "--family", "served", "--reason", "upgraded").status == 0
    assert cli(*gate).status == 0 and contract.read_bytes() == before
    reasons = [entry["reason"] for entry in read(lock.with_name("approvals.json"))["approvals"]]
    assert (read(lock)["format"], reasons[0], reasons[-1]) == (2, "the runtime", "upgraded")


def test_its_waiting_findings_and_reports_can_be_promoted_and_merged(cli, stored):
    waiting = {path.stem for path in stored.glob("waiting/*/*.json")}
    assert waiting and all(id in cli("promote").out for id in waiting)
    assert cli("merge", "report.json", "--json", "out.json").status == 1
    assert {finding["id"] for finding in new_findings("out.json")} == waiting
    assert cli("promote", "messages_kept", "--family", "base", "--fixed", "--reason", "mended").status == 0
    [path] = stored.glob("regressions/base/messages_kept-*.json")
    assert [read(path)[key] for key in ("format", "status", "reason")] == [2, "fixed", "as shipped"]
