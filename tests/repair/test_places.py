"""A finding names the expression that is to blame, and says what to do."""

import pytest

import chatfuzz
from chatfuzz.data.build import conversation
from chatfuzz.engine.run import run
from chatfuzz.engine.target import open_target
from chatfuzz.properties.content import text_intact
from tests.cli.support import HELLO, MODEL, model
from tests.repair.support import SOUND, edited, saved

FAULTS = {
    "a filter": ("{{- content }}", "{{- content | upper }}", "altered", "content | upper"),
    "a condition": (
        "in messages %}",
        "in messages if message.role != 'system' %}",
        "lost",
        "message.role !=",
    ),
    "a slice": ("tool_calls or [] %}", "tool_calls[1:] if true %}", "crashed", "message.tool_calls[1:]"),
    "an assignment": ("message.content or ''", "(message.content or '')[:1]", "lost", "(message.content"),
    "a loop": ("tool in tools %}", "tool in tools[1:] %}", "lost", "tools[1:]"),
    "a marker": ("assistant\\n' }}", "assistant\\n<|im_end|>' }}", "start_missing", "'<|im_start|>assistant"),
}


def finding_of(path, damage, family=None):
    return next(f for f in chatfuzz.check(path, family, examples=0).failing() if f.damage == damage)


@pytest.mark.parametrize(("old", "new", "damage", "blamed"), FAULTS.values(), ids=FAULTS)
def test_the_first_place_is_the_faulty_expression(tmp_path, old, new, damage, blamed):
    template = edited(old, new)
    finding = finding_of(saved(tmp_path, template), damage)
    place = finding.places[0]
    assert template.split("\n")[place.line - 1] == place.source
    assert place.source[place.column - 1 :].startswith(blamed)
    assert finding.remedy.startswith("In the template: ")
    assert finding.template_file.endswith("template.jinja")


def test_a_long_line_is_shown_around_the_place(tmp_path):
    template = edited("{{- content }}", "{{- content | upper }}").replace("\n", "")
    place = finding_of(saved(tmp_path, template), "altered").places[0]
    assert (place.line, place.column) == (1, template.index("content | upper") + 1)
    assert len(place.source) == 160
    assert place.source[place.start :][: place.width] == "content | upper"


def test_crlf_gives_the_same_places(tmp_path):
    template = edited("{{- content }}", "{{- content | upper }}")
    places = [
        finding_of(saved(tmp_path, t), "altered").places for t in (template, template.replace("\n", "\r\n"))
    ]
    assert places[0] == places[1]


def test_a_syntax_error_has_its_line(tmp_path):
    finding = finding_of(saved(tmp_path, edited("{{- content }}", "{{- content | }}")), "syntax")
    assert [place.line for place in finding.places] == [11]


def test_other_wording_is_found_where_the_approved_template_was_edited(tmp_path):
    template = edited("Ground the answer", "Base the answer", (MODEL / "chat_template.jinja").read_text())
    place = finding_of(model(tmp_path / "model", template), "changed", "chatml").places[0]
    assert place.source[place.start :].startswith("Base")


def test_a_fault_outside_the_template_has_no_place():
    findings = chatfuzz.check(MODEL, examples=0).findings
    [forgery] = [finding for finding in findings if finding.property == "text_cannot_forge_turns"]
    assert (forgery.places, forgery.remedy.partition(":")[0]) == ([], "In the caller")


def test_nothing_is_traced_without_a_finding(tmp_path, monkeypatch):
    monkeypatch.setattr("chatfuzz.locate.trace.Tracer.__init__", None)
    template = edited("{{- content }}", "{{- content | upper }}")
    case, properties = conversation("user", **HELLO), [text_intact]
    assert run(open_target(str(saved(tmp_path, SOUND))), cases=[case], properties=properties).findings == []
    with pytest.raises(TypeError):
        run(open_target(str(saved(tmp_path, template))), cases=[case], properties=properties)
