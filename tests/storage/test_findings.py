import codecs
import json

import pytest

from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Coverage, Problem, Report, Tally, TargetResult
from chatfuzz.reports.output import write_json
from chatfuzz.storage.findings import discard, import_findings, label_of, promote, save_finding, waiting
from chatfuzz.storage.merging import merge_reports
from chatfuzz.storage.project import Project, check_name
from chatfuzz.storage.regressions import read_regressions
from tests.reports.samples import finding
from tests.storage.helpers import git, tree

ID = "messages_kept-3fa91c2b"


def sized(length, id=ID, **fields):
    return finding(id, case={"messages": [{"role": "user", "content": "x" * length}]}, **fields)


def test_the_project_is_the_nearest_folder_with_a_family(project, tmp_path):
    assert Project.find(project.families_dir / "alpha").root == project.root.resolve()
    assert Project.find(tmp_path).root == tmp_path.resolve()


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../x", "a/b", "a\\b", "/a", "C:a", "a\n", "a.", "*", "NUL", "x" * 300, "@../x"]
)
def test_no_name_leaves_its_folder(project, name):
    for attempt in (
        lambda: check_name(name),
        lambda: save_finding(project, name, finding()),
        lambda: save_finding(project, "alpha", finding(name)),
        lambda: read_regressions(project, name),
        lambda: waiting(project, name),
        lambda: discard(project, "alpha", name),
    ):
        with pytest.raises(StorageError, match="cannot be a"):
            attempt()
    assert not tree(project.root.parent)


def test_any_source_has_a_label_of_its_own(project):
    sources = ["a/b", "a-b", "../..", "Алматы", "x" * 999, "C:\\nul", "\udcff"]
    paths = {save_finding(project, label_of(source), finding()) for source in sources}
    assert len(paths) == len(sources)
    assert {path.parent.parent for path in paths} == {project.findings_dir}


def test_a_waiting_file_has_its_case_at_the_top_as_a_regression_does(project):
    assert json.loads(save_finding(project, "alpha", sized(1)).read_bytes())["case"] == sized(1).case


def test_git_ignores_what_waits(project):
    git(project.root, "init")
    save_finding(project, "alpha", finding())
    assert git(project.root, "status", "--porcelain") == "?? families/\n"


def test_the_smaller_case_stays_unless_it_is_replaced(project):
    for length in (5, 2, 9):
        save_finding(project, "alpha", sized(length))
    assert [entry.finding for entry in waiting(project)] == [sized(2)]
    save_finding(project, "alpha", sized(7), replace=True)
    assert [entry.finding for entry in waiting(project)] == [sized(7)]
    assert discard(project, "alpha", ID)
    assert not discard(project, "alpha", ID)


def test_promotion_moves_an_id_in_each_family_where_it_waits(project):
    for family in ("alpha", "beta"):
        save_finding(project, family, sized(1, field="content", features=["system"]))
    assert [done.action for done in promote(project, ["messages_k", ID], "upstream")] == ["created"] * 2
    (regression,) = read_regressions(project, "beta")
    assert (regression.status, regression.reason, regression.features) == ("open", "upstream", ["system"])
    assert regression.case == sized(1).case
    assert waiting(project) == []


def test_all_means_what_waits_in_the_named_family(project):
    for family in ("alpha", "beta", label_of("x.jinja")):
        save_finding(project, family, finding())
    assert [done.regression.family for done in promote(project, "all", "r", family="beta")] == ["beta"]
    assert [done.regression.family for done in promote(project, "all", "r", fixed=True)] == ["alpha"]
    assert [regression.status for regression in read_regressions(project)] == ["fixed", "open"]


@pytest.mark.parametrize(
    ("ids", "reason", "message"),
    [
        ([ID, "nope"], "r", "'nope'"),
        (["messages"], "r", "several ids"),
        ([""], "r", "No waiting"),
        ([ID], " ", "reason"),
    ],
)
def test_a_wrong_promotion_changes_nothing(project, ids, reason, message):
    save_finding(project, "alpha", finding())
    save_finding(project, "alpha", finding("messages_kept-00000000"))
    before = tree(project.root)
    with pytest.raises(StorageError, match=message):
        promote(project, ids, reason)
    assert tree(project.root) == before


def test_a_fixture_is_never_overwritten(project):
    save_finding(project, "alpha", sized(5))
    promote(project, [ID], "first")
    before = tree(project.regressions_dir)
    save_finding(project, "alpha", sized(1))
    assert promote(project, [ID], "second")[0].action == "kept"
    assert tree(project.regressions_dir) == before

    (done,) = promote(project, [ID], "mended", fixed=True)
    assert read_regressions(project, "alpha") == [done.regression]
    assert (done.regression.status, done.regression.reason, done.regression.resolution) == (
        "fixed",
        "first",
        "mended",
    )
    assert done.regression.case == sized(5).case

    save_finding(project, "alpha", sized(1, returned=True))
    assert promote(project, "all", "again")[0].regression.status == "fixed"
    assert len(waiting(project)) == 1


def test_a_fix_belongs_to_one_family(project):
    for family in ("alpha", "beta"):
        save_finding(project, family, finding())
    promote(project, "all", "r")
    with pytest.raises(StorageError, match="alpha, beta"):
        promote(project, [ID], "r", fixed=True)
    promote(project, [ID], "r", fixed=True, family="beta")
    assert [regression.status for regression in read_regressions(project)] == ["open", "fixed"]


def test_a_finding_of_a_bare_source_needs_a_family(project):
    save_finding(project, label_of("x.jinja"), finding())
    for family in (None, "gamma"):
        with pytest.raises(StorageError, match="no family"):
            promote(project, [ID], "r", family=family)
    promote(project, [ID], "r", family="alpha")
    assert (len(read_regressions(project, "alpha")), waiting(project)) == (1, [])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b'"format": 2', b'"format": 99'), "newer format 99.*Upgrade"),
        (lambda data: data[:40], "not valid JSON"),
        (lambda data: b"\xff" + data, "not valid JSON"),
        (lambda data: b"[" * 100_000, "not valid JSON"),
        (lambda data: b"[]", 'no "format"'),
        (lambda data: data.replace(b'"open"', b'"opne"'), "status"),
        (lambda data: data.replace(b'"damage"', b'"dammage"'), "dammage"),
        (lambda data: data.replace(b'"messages"', b'"m"'), "messages"),
        (lambda data: data.replace(b'"alpha"', b'"beta"'), "not what its path says"),
    ],
)
def test_a_broken_fixture_is_named(project, damage, message):
    save_finding(project, "alpha", finding())
    path = promote(project, "all", "r")[0].path
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StorageError, match=message) as caught:
        read_regressions(project, "alpha")
    assert str(path) in str(caught.value)


def test_a_fixture_is_readable_and_survives_a_windows_editor(project):
    save_finding(project, "alpha", finding(message="Алматы\u202e\U000e0041"))
    (done,) = promote(project, "all", "r")
    assert "Алматы\\u202e\\udb40\\udc41" in done.path.read_text("utf-8")
    done.path.write_bytes(codecs.BOM_UTF8 + done.path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_regressions(project, "alpha") == [done.regression]


def test_shards_and_reports_are_imported_by_id(project, tmp_path):
    night = tmp_path / "night"
    save_finding(Project(night / "0"), "alpha", sized(9))
    save_finding(Project(night / "1"), "alpha", sized(3))
    found = [sized(6), finding("other-1"), finding("known-1", known=True)]
    write_json(
        Report(targets=[TargetResult(source="s", family="alpha", findings=found)]), night / "report.json"
    )
    (night / "unrelated.json").write_text("{}")
    (night / "clean").mkdir()
    imported = import_findings(project, [night, night / "clean"])
    assert [entry.finding for entry in imported] == [sized(3), finding("other-1")]
    assert waiting(project, "alpha") == imported


def test_a_bad_download_imports_nothing(project, tmp_path):
    good = save_finding(Project(tmp_path / "night"), "alpha", finding())
    bad = tmp_path / "bad.json"
    bad.write_text(json.dumps(json.loads(good.read_text()) | {"family": "../../x"}))
    for path in (bad, tmp_path / "missing", project.families_dir):
        with pytest.raises(StorageError):
            import_findings(project, [good, path])
    assert waiting(project) == []


def test_shards_merge():
    problem = Problem(kind="lock", name="a", message="m")
    shared = {"source": "s", "problems": [problem], "transitions": {"user>answer": 2}, "notes": ["n"]}
    first = TargetResult(
        cases=5,
        properties={"p": Tally(not_run="r"), "q": Tally(not_run="r"), "r": Tally(checked=2, violated=1)},
        findings=[sized(1, known=True, reason="r")],
        coverage=Coverage(reached=2, total=4, unreached=[(1, "a"), (2, "b")]),
        **shared,
    )
    second = TargetResult(
        cases=7,
        properties={"p": Tally(checked=3), "q": Tally(not_run="r"), "r": Tally(checked=3, violated=2)},
        findings=[sized(4, count=2), finding("other-1")],
        coverage=Coverage(reached=2, total=4, unreached=[(2, "b"), (3, "c")]),
        **shared,
    )
    merged = merge_reports([Report(targets=[first]), Report(targets=[second, TargetResult(source="t")])])
    target, other = merged.targets
    assert (target.cases, target.problems, target.notes, other.source) == (12, [problem], ["n"], "t")
    assert target.properties == {
        "p": Tally(checked=3),
        "q": Tally(not_run="r"),
        "r": Tally(checked=5, violated=3),
    }
    assert target.findings == [sized(1, count=3), finding("other-1")]
    assert target.transitions == {"user>answer": 4}
    assert target.coverage == Coverage(reached=3, total=4, unreached=[(2, "b")])
