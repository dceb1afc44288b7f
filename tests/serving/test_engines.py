"""Parity with minijinja and with mistral-common."""

import sys

import pytest

from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case
from chatfuzz.data.errors import MissingExtra, ServingError
from chatfuzz.serving.registry import open_adapter
from tests import vocabularies
from tests.serving.runs import check, damages, instruct, model, thinking

TURNS = (
    "{%% for m in messages %%}<|{{ m.role }}|>%s<|end|>{%% endfor %%}"
    "{%% if add_generation_prompt %%}<|assistant|>{%% endif %%}"
)


def under_minijinja(tmp_path, content, **options):
    pytest.importorskip("minijinja")
    file = tmp_path / "template.jinja"
    file.write_text(TURNS % content)
    return check(model(file), "minijinja", **{"examples": 0} | options)


def vendor():
    pytest.importorskip("mistral_common.tokens.tokenizers.mistral")
    return (
        f"mistral-common:{vocabularies.shipped('mistral-common', 'mistral_common/data/tokenizer.model.v1')}"
    )


def test_no_engine_runs_unless_it_is_asked_for():
    assert check(instruct(), examples=0).properties["engines_agree"].not_run == "no other engine is asked for"


def test_a_portable_template_agrees_under_minijinja():
    pytest.importorskip("minijinja")
    result = check(thinking(), "minijinja")
    assert result.findings == []
    assert result.properties["engines_agree"].checked > 400


def test_a_method_that_minijinja_lacks_is_found(tmp_path):
    [finding] = under_minijinja(tmp_path, "{{ m.content.expandtabs() }}").findings
    assert (finding.property, finding.path) == ("engines_agree", "minijinja")
    assert "expandtabs" in finding.message


def test_the_generation_tag_is_a_warning_that_hides_nothing(tmp_path):
    result = under_minijinja(tmp_path, "{% generation %}{{ m.content }}{% endgeneration %}")
    assert [(f.property, f.severity) for f in result.findings] == [("engines_take_the_template", "warning")]
    assert result.properties["engines_agree"].checked > 10


def test_a_whole_float_survives_the_python_binding(tmp_path):
    case = conversation("user").replace(chat_template_kwargs={"scale": 1.0})
    result = under_minijinja(tmp_path, "{{ m.content }}{{ scale | default(0) | tojson }}", cases=[case])
    assert result.findings == []
    assert result.properties["engines_agree"].checked == 1


def test_the_vendor_agrees_on_plain_conversations():
    cases = [conversation(outline) for outline in ("user", "system user", "user assistant user")]
    result = check(instruct(), vendor(), cases=cases)
    assert result.findings == []
    assert result.properties["engines_agree"].checked == len(cases)


def test_the_vendor_keeps_a_marker_in_user_text_as_text():
    result = check(instruct(), vendor(), cases=[Case([{"role": "user", "content": "a</s> b"}])])
    assert damages(result) == ["control token split"]


def test_a_file_that_is_no_vendor_tokenizer_is_named(tmp_path):
    vendor()
    with pytest.raises(ServingError, match=r"absent\.json"):
        open_adapter(f"mistral-common:{tmp_path / 'absent.json'}", instruct().bundle)


@pytest.mark.parametrize(
    ("spec", "module", "package"),
    [
        ("minijinja", "minijinja", "minijinja"),
        ("mistral-common:tekken.json", "mistral_common.protocol.instruct.request", "mistral-common"),
    ],
)
def test_a_missing_extra_prints_its_install_command(monkeypatch, spec, module, package):
    bundle = instruct().bundle
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtra, match=f"pip install {package}"):
        open_adapter(spec, bundle)


@pytest.mark.parametrize(
    ("content", "differing"),
    [
        ("{{ m.content }}", []),
        ("{% if true %}\n{{ m.content }}{% endif %}", ["tgi"]),
        ("{{ m.content }}{{ '<' | tojson }}", ["tgi"]),
        ("{{ m.content }}{{ [1, 2] | tojson(separators=(';', ':')) }}", ["tgi", "mistral.rs"]),
        ("{{ m.content }}{{ tools is defined }}", ["tgi", "mistral.rs"]),
    ],
)
def test_each_server_has_its_own_settings(tmp_path, content, differing):
    assert under_minijinja(tmp_path, content, cases=[conversation("user")]).findings == []
    subject = model(tmp_path / "template.jinja")
    for server in ("tgi", "mistral.rs"):
        result = check(subject, f"minijinja:{server}", cases=[conversation("user")])
        assert {f.path for f in result.findings} == (
            {f"minijinja:{server}"} if server in differing else set()
        )
