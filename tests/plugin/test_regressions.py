"""`pytest regressions/`, and what regressions do to `pytest properties/`."""

import re
import shutil

import pytest

from chatfuzz.storage.findings import promote
from tests.plugin.support import DOUBLED, MATRIX, SOUND, having, verdicts


@pytest.fixture
def regression(home):
    home.edit("alpha", SOUND, DOUBLED)
    home.approve("alpha")
    return home.promote_errors("alpha")


def test_an_open_regression_passes_and_is_listed(home, regression):
    files = {path.stem for path in home.project.regressions_dir.glob("*/*.json")}
    alone = home.pytest("regressions/", "--chatfuzz-json=report.json")
    assert alone.returncode == 0 and verdicts(alone) == dict.fromkeys(files, "PASSED")
    assert home.report()["alpha"]["cases"] == len(files)

    both = home.pytest("properties/", "regressions/", MATRIX)
    assert both.returncode == 0
    assert {regression.id, f"{regression.property}[alpha]"} <= having("PASSED", both)
    for done in (alone, both):
        assert len(re.findall(rf"open +{regression.id} +Waiting for the vendor", done.stdout)) == 1


def test_an_open_regression_that_no_longer_fails_is_red(home, regression):
    home.edit("alpha", DOUBLED, SOUND)
    home.approve("alpha")
    assert verdicts(home.pytest("regressions/"))[regression.id] == "FAILED"
    done = home.pytest("properties/", MATRIX)
    assert having("FAILED", done) == {"regressions[alpha]"}
    assert f"promote --fixed {regression.id}" in done.stdout


def test_a_fixed_regression_must_pass(home, regression):
    promote(home.project, [regression.id], "Mended.", fixed=True)
    path = f"regressions/alpha/{regression.id}.json"
    back = home.pytest(path)
    assert verdicts(back) == {regression.id: "FAILED"} and "has come back" in back.stdout
    home.edit("alpha", DOUBLED, SOUND)
    assert verdicts(home.pytest(path)) == {regression.id: "PASSED"}


@pytest.mark.parametrize("broken", [SOUND + "1 + ", SOUND + "+ ) "], ids=["crash", "syntax"])
def test_a_template_that_gives_no_prompt_proves_no_fix(home, regression, broken):
    promote(home.project, [regression.id], "Mended.", fixed=True)
    home.edit("alpha", DOUBLED, broken)
    done = home.pytest("regressions/")
    assert verdicts(done)[regression.id] == "FAILED" and "gives no prompt" in done.stdout


def test_a_regression_that_cannot_be_replayed_never_passes(home, regression):
    folder = home.project.regressions_dir
    text = (folder / "alpha" / f"{regression.id}.json").read_text(encoding="utf-8")
    shutil.rmtree(folder / "alpha")
    home.add("beta")

    def write(path, family, **changes):
        changed = text.replace(regression.id, path.split("/")[-1]).replace('"alpha"', f'"{family}"')
        for old, new in changes.items():
            changed = changed.replace(f'"{old}"', f'"{new}"')
        home.write(f"regressions/{path}.json", changed)

    write("alpha/needs-adapter", "alpha", reference="adapter")
    write("gone/orphan", "gone")
    write("misplaced", "alpha")
    home.write("regressions/beta/newer.json", '{"format": 99}')
    done = home.pytest("regressions/", "-ra")
    expected = {"needs-adapter": "SKIPPED", "orphan": "ERROR", "misplaced": "ERROR", "newer": "ERROR"}
    assert verdicts(done) == expected
    for cause in ("the run has no adapter", "no family has this name", "Move it to", "Upgrade chatfuzz"):
        assert cause in done.stdout
    assert "Traceback" not in done.stdout


def test_no_regressions_is_green(home):
    assert home.pytest("regressions/").returncode == 0
