"""Under pytest-xdist a family runs once, and its result reaches the controller."""

import re
import shutil

import pytest

from tests.plugin.support import COUNTER, DOUBLED, MATRIX, SOUND

pytest.importorskip("xdist")


@pytest.mark.parametrize(
    "arguments",
    [["project/properties/"], ["project/properties/", "--dist=loadfile"], []],
    ids=["plain", "another way to distribute", "from a folder above"],
)
def test_no_stream_runs_twice(home, arguments):
    home.add("beta")
    home.extend(COUNTER)
    home.edit("beta", SOUND, DOUBLED)
    options = ("-n", "2", MATRIX, "--chatfuzz-json=project/report.json")
    done = home.pytest(*arguments, *options, cwd=home.root.parent)

    assert home.streams() == ["alpha", "beta"]
    workers = set(re.findall(r"^\[(gw\d)\] .*::\w+\[(\w+)\]", done.stdout, re.MULTILINE))
    assert len(workers) == len(dict(workers)) == 2
    errors = [f["id"] for f in home.report()["beta"]["findings"] if f["severity"] == "error"]
    assert done.returncode == 1 and errors and home.report()["alpha"]["cases"]
    assert all(re.search(rf"^  error +{id}", done.stdout, re.MULTILINE) for id in errors)


def test_the_controller_saves_what_a_worker_finds_on_another_disk(home, tmp_path):
    home.edit("alpha", SOUND, DOUBLED)
    remote = shutil.copytree(home.root, tmp_path / "remote")
    done = home.pytest(MATRIX, "--dist=load", f"--tx=popen//chdir={remote}")

    there = {path.stem for path in remote.glob(".chatfuzz/findings/alpha/*.json")}
    assert there and set(home.saved("alpha")) == there, done.stdout
    assert any(finding["field"] == "user" for finding in home.saved("alpha").values())


def test_an_unknown_family_is_a_usage_error_before_any_worker_starts(home):
    done = home.pytest("properties/", "-n", "2", "--family", "alfa")
    assert done.returncode == 4 and "Did you mean 'alpha'?" in done.stdout
