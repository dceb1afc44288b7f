import json
from xml.etree import ElementTree

import pytest

from chatfuzz.data.errors import StorageError
from chatfuzz.reports.junit import write_junit
from chatfuzz.reports.output import write_json
from chatfuzz.reports.text import format_finding
from tests.reports.samples import RAW, hostile, realistic


def junit(report, folder):
    write_junit(report, folder / "junit.xml")
    return ElementTree.parse(folder / "junit.xml").getroot()


@pytest.mark.parametrize("strict", [False, True])
def test_junit_fails_what_the_run_fails(tmp_path, strict):
    report = realistic().model_copy(update={"strict": strict})
    root = junit(report, tmp_path)
    assert {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")} == {
        "direct_equals_split": [],
        "adapter_parity": ["failure"],
        "turns_closed": ["failure"],
        "calls_kept": ["system-out"],
        "prefix_stable": ["failure" if strict else "system-out"],
        "loss_mask": ["skipped"],
        "media_placeholders": ["skipped"],
        "lock[template default]": ["failure"],
    }
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["8", str(3 + strict), None]
    assert root[0].get("skipped") == "2"
    assert root.find(".//*[@name='turns_closed']/failure").text == format_finding(
        report.targets[0].findings[2]
    )


def test_junit_holds_hostile_text(tmp_path):
    root = junit(hostile(), tmp_path)
    text = "".join(root.itertext()) + "".join(value for node in root.iter() for value in node.attrib.values())
    assert "\\x00" in text
    assert not set(text) & set(RAW)
    assert root.get("errors") == "1"


def test_json_has_the_public_keys(tmp_path):
    write_json(realistic(), tmp_path / "new" / "report.json")
    data = json.loads((tmp_path / "new" / "report.json").read_bytes())
    assert data["schema"] == 1
    assert data["targets"][0].keys() >= {"source", "error", "cases", "properties", "findings"}


def test_a_link_is_written_through_and_a_folder_is_refused(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_json(hostile(), tmp_path / "link")
    assert json.loads((tmp_path / "real").read_bytes())["schema"] == 1
    with pytest.raises(StorageError, match="cannot write"):
        write_json(hostile(), tmp_path)
