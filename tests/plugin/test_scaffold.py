"""The files that a user's repository gets, and the workflows."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from chatfuzz.storage.findings import import_findings
from chatfuzz.storage.project import Project
from chatfuzz.storage.scaffold import REQUIREMENTS, requirement, workflow_files, write_scaffold
from tests.plugin.support import DOUBLED, SOUND, Home, execute

CHECKOUT = Path(__file__).parents[2]


def test_nothing_is_overwritten(tmp_path):
    written = write_scaffold(tmp_path, workflows=True)
    assert set(written) == {path for path in tmp_path.rglob("*") if path.is_file()}
    for path in written[1:]:
        path.write_text("mine")
    written[0].unlink()
    assert write_scaffold(tmp_path, workflows=True) == written[:1]
    assert {path.read_text() for path in written[1:]} == {"mine"}


def test_workflows_are_written_only_on_request(tmp_path):
    write_scaffold(tmp_path, workflows=False)
    assert {path.name for path in tmp_path.iterdir()} == {"properties", "regressions"}


def test_the_checkout_has_the_scaffolds_files_and_needs_no_more():
    assert write_scaffold(CHECKOUT) == []
    for name, text in workflow_files("pip install .").items():
        assert (CHECKOUT / name).read_text(encoding="utf-8") == text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://git.example/cf.git", "chatfuzz @ git+https://git.example/cf.git@abc"),
        ("https://me:secret@git.example/cf.git?key=secret", "chatfuzz @ git+https://git.example/cf.git@abc"),
        ("ssh://git@git.example/cf.git", "chatfuzz @ git+ssh://git@git.example/cf.git@abc"),
        ("file:///home/me/chatfuzz", None),
    ],
)
def test_chatfuzz_is_installed_from_where_it_came_without_credentials(url, expected):
    assert requirement(json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})) == expected


def test_chatfuzz_is_never_asked_for_by_its_bare_name(tmp_path):
    lines = [
        line for path in write_scaffold(tmp_path, True) for line in path.read_text("latin-1").splitlines()
    ]
    assert {line.strip() for line in lines if "pip install" in line} == {f"pip install -r {REQUIREMENTS}"}
    asked = (tmp_path / REQUIREMENTS).read_text().splitlines()
    assert all(" @ " in line for line in asked if line.startswith("chatfuzz"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_our_workflows_and_a_users(tmp_path):
    family = tmp_path / "families" / "mine" / "family.toml"
    family.parent.mkdir(parents=True)
    family.write_text('format = 2\n[adapter]\nspec = "llamacpp"\n[parser]\nspec = "vllm"\n')
    write_scaffold(tmp_path, workflows=True)
    workflows = [path for root in (CHECKOUT, tmp_path) for path in root.glob(".github/workflows/*.yml")]
    assert len(workflows) >= 4
    done = subprocess.run(["actionlint", *workflows], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflows_commands_carry_a_finding_from_the_shards_to_the_morning(tmp_path):
    def run(workflow, job, folder, **variables):
        """The statuses of a job's steps after the installation."""
        text = (folder / ".github" / "workflows" / workflow).read_text()
        scripts = [step["run"] for step in yaml.safe_load(text)["jobs"][job]["steps"] if "run" in step]
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return [execute(["bash", "-ec", script], folder, **variables).returncode for script in scripts[1:]]

    home = Home(tmp_path / "repository", "alpha")
    write_scaffold(home.root, workflows=True)
    home.edit("alpha", SOUND, DOUBLED)
    home.approve("alpha")
    gate, shard, merge = (shutil.copytree(home.root, tmp_path / name) for name in ("gate", "shard", "merge"))

    assert run("chatfuzz.yml", "gate", gate) == [1]
    assert import_findings(Project(tmp_path / "desk"), [gate / "chatfuzz-report"])

    assert run("chatfuzz-nightly.yml", "fuzz", shard, TIME="0s", SHARD="2/4", GITHUB_RUN_ID="70") == [1, 0]
    shutil.copytree(shard / "shard", merge / "shards" / "chatfuzz-shard-2")
    shutil.copytree(shard / ".chatfuzz" / "corpus", merge / "corpora" / "chatfuzz-corpus-2")
    assert run("chatfuzz-nightly.yml", "merge", merge) == [0, 0, 0]
    assert (merge / ".chatfuzz/corpus/alpha.json").exists() and (merge / "night/report.html").exists()
    merged = {entry.finding.id: entry.finding for entry in import_findings(home.project, [merge / "merged"])}
    assert set(merged) == {path.stem for path in shard.glob(".chatfuzz/findings/alpha/*.json")}
    assert any(finding.field == "user" and finding.seed == 71 for finding in merged.values())


def test_the_workflows_install_what_the_families_name(tmp_path, monkeypatch):
    monkeypatch.setattr("chatfuzz.storage.scaffold.requirement", lambda _: None)
    family = tmp_path / "families" / "mine" / "family.toml"
    family.parent.mkdir(parents=True)
    family.write_text('format = 2\n[adapter]\nspec = "llamacpp"\nengines = ["minijinja:tgi"]\n')
    write_scaffold(tmp_path, workflows=True)
    own, *others = (
        line for line in (tmp_path / REQUIREMENTS).read_text().splitlines() if line[:1] not in "#"
    )
    assert own.endswith(".whl[minijinja]") and any(line.startswith("minijinja") for line in others)
    with zipfile.ZipFile(tmp_path / own.partition("[")[0]) as wheel:
        assert {"chatfuzz/properties/base.py", "chatfuzz/families/chatml/family.toml"} <= {*wheel.namelist()}
    gate = (tmp_path / ".github" / "workflows" / "chatfuzz.yml").read_text()
    assert "CHATFUZZ_LLAMACPP" in gate and "CHATFUZZ_VLLM" not in gate and "huggingface/hub" in gate


def test_a_month_of_nights_leaves_a_free_repository_minutes_for_its_gate():
    night = yaml.safe_load(workflow_files("")[".github/workflows/chatfuzz-nightly.yml"])
    minutes = int(night[True]["workflow_dispatch"]["inputs"]["time"]["default"].removesuffix("m"))
    fuzz, set_up = night["jobs"]["fuzz"], 3
    assert any(f"'{minutes}m'" in step.get("env", {}).get("TIME", "") for step in fuzz["steps"])
    assert 31 * (len(fuzz["strategy"]["matrix"]["shard"]) * (minutes + set_up) + set_up) < 2000 * 2 / 3
