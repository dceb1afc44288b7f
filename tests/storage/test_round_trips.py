import json
import tempfile
from pathlib import Path

from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from chatfuzz.baseline.approvals import approve, pending_changes, read_record
from chatfuzz.baseline.lock import compare, make_lock, read_lock, write_lock
from chatfuzz.data.case import Case
from chatfuzz.data.results import Evidence, Report, Side, TargetResult
from chatfuzz.data.visible import INVISIBLE
from chatfuzz.loading.bundle import Bundle
from chatfuzz.reports.output import write_json
from chatfuzz.storage.files import dumps
from chatfuzz.storage.findings import promote, save_finding, waiting
from chatfuzz.storage.merging import read_report
from chatfuzz.storage.project import Project
from chatfuzz.storage.regressions import read_regressions
from tests.reports.samples import HOSTILE, finding
from tests.storage.helpers import bare

# No low surrogates: JSON cannot tell a high one followed by a low one from the character that they spell.
text = st.text(st.characters() | st.sampled_from(HOSTILE + "\n\ufeff\U000e0041\\"), max_size=20)
keys = text | st.sampled_from(["ids", "tokens"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


def seeded(test):
    return seed(0)(settings(max_examples=60, deadline=None, database=None)(test))


@seeded
@given(values)
@example({"ids": [{"ids": [1]}, [2], " a ", []], "tokens": ["]", '"ids": [\n']})
def test_json_keeps_types_and_order_and_hides_nothing(value):
    written = dumps(value)
    assert json.dumps(json.loads(written)) == json.dumps(value)
    assert set(INVISIBLE.findall(written)) <= {"\n"}


@seeded
@given(text, values, st.lists(text, max_size=3))
def test_findings_regressions_and_reports(words, value, tokens):
    side = Side(label=words, text=words, ids=list(range(len(tokens))), tokens=tokens)
    found = finding(message=words, case={"messages": [{"content": value}]}, evidence=Evidence(actual=side))
    report = Report(targets=[TargetResult(source=words, findings=[found], capabilities={words: words})])
    with tempfile.TemporaryDirectory() as name:
        project = Project(Path(name))
        write_json(report, project.root / "report.json")
        assert read_report(project.root / "report.json") == report
        save_finding(project, "alpha", found)
        assert waiting(project)[0].finding == found
        promote(project, "all", f"r{words}")
        (regression,) = read_regressions(project, "alpha")
    assert (regression.message, regression.reason) == (words, f"r{words}")
    assert json.dumps(regression.case) == json.dumps(found.case)


@seeded
@given(st.dictionaries(text, text, max_size=2), st.dictionaries(text, values, max_size=2))
def test_locks(templates, serving):
    lock = make_lock(Bundle("s", templates), serving)
    with tempfile.TemporaryDirectory() as name:
        write_lock(Path(name), lock)
        read = read_lock(Path(name))
    assert {name: template.text for name, template in read.templates.items()} == templates
    assert compare(read, lock) == ([], [])


@seeded
@given(text, values)
def test_snapshots_and_approvals(words, value):
    case = Case([{"role": "user", "content": words}], chat_template_kwargs={"extra": value})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        added = approve(folder, pending_changes(folder, bare(), {}, {"one": case}), f"r{words}")
        assert read_record(folder).approvals == added
        assert not pending_changes(folder, bare(), {})
        prompt = (folder / "snapshots/one.prompt.txt").read_bytes()
    assert prompt.decode("utf-8", "surrogatepass") == f"<user>\n{words}\n"
