"""Faithful gateways pass, and each faulty one is caught and diagnosed."""

import contextlib
import json
from datetime import datetime

import pytest

from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case
from chatfuzz.data.errors import ServingError
from chatfuzz.loading.internals import frozen_clock
from chatfuzz.storage.regressions import Regression
from tests import vocabularies
from tests.corpus import template_path
from tests.serving import gateways
from tests.serving.gateways import FAULTS, Gateway, on_messages, on_text
from tests.serving.mock_server import serving
from tests.serving.runs import check, damages, first_error, instruct, model, thinking


def gateway_of(subject):
    return Gateway(subject.bundle)


@pytest.mark.parametrize("subject", [thinking, instruct])
@pytest.mark.parametrize("form", ["ids", "text"])
def test_a_faithful_gateway_has_no_finding(subject, form):
    result = check(subject(), getattr(gateway_of(subject()), form))
    assert result.findings == []
    assert result.properties["adapter_equals_reference"].checked > 400
    assert result.properties["adapter_refuses_alike"].checked > 0


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_at_the_default_budget_and_its_saved_case_shows_it_again(name):
    factory, damage = FAULTS[name]
    gateway = gateway_of(thinking())
    finding = first_error(thinking(), factory(gateway))
    assert finding.damage == damage
    again = check(thinking(), factory(gateway), cases=[Case.from_dict(finding.case)])
    assert finding.id in [other.id for other in again.findings]


def test_a_doubled_bos_is_reported_with_lengths_and_positions():
    result = check(instruct(), gateways.adds_special_tokens(gateway_of(instruct())), examples=50)
    [finding] = result.findings
    length = len(finding.evidence.expected.ids)
    assert finding.message.startswith("BOS added twice")
    assert f"{length + 1} IDs from the adapter, {length} from the reference" in finding.message
    assert "first differ at position 1" in finding.message
    assert "Special tokens stand at [0, 1], in the reference at [0]" in finding.message


@pytest.mark.parametrize(
    ("change", "damage"),
    [
        (lambda text: text + " [INST]", "text appended"),
        (lambda text: text.removeprefix("<s>"), "BOS missing"),
    ],
)
def test_text_is_compared_as_text(change, damage):
    gateway = gateway_of(instruct())
    [finding] = check(instruct(), lambda request: change(gateway.text(request)), examples=0).findings
    assert finding.damage == damage
    assert "Compared as text only" in finding.message


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("appends_eos", "drops_system"),
        ("appends_eos", "strips_user_text"),
        ("drops_system", "whole_floats_as_integers"),
        ("remembers_the_last_tools", "strips_user_text"),
    ],
)
def test_an_open_finding_does_not_mask_a_second_fault(first, second):
    def faulty(inner):
        gateway = gateway_of(thinking())
        gateway.ids = lambda request, **changes: inner(request | changes)
        return FAULTS[first][0](gateway)

    regressions = [
        Regression.model_validate(
            {name: value for name, value in known if name in Regression.model_fields}
            | {"family": "model", "status": "open", "reason": "Known."}
        )
        for known in check(thinking(), faulty(gateway_of(thinking()).ids), examples=0).findings
    ]
    both = faulty(FAULTS[second][0](gateway_of(thinking())))
    assert regressions
    assert first_error(thinking(), both, regressions=regressions).damage == FAULTS[second][1]


def test_repairing_what_the_template_refuses_is_an_error():
    gateway = gateway_of(instruct())

    def forgiving(request):
        with contextlib.suppress(Exception):
            return gateway.ids(request)
        return gateway.ids({"messages": [{"role": "user", "content": "Go on."}]})

    result = check(instruct(), forgiving, cases=[conversation("user user")])
    assert [(f.property, f.severity) for f in result.findings] == [("adapter_refuses_alike", "error")]


def test_a_gateway_that_should_validate_must_refuse_what_only_the_contract_refuses():
    subject, cases = thinking(), [conversation("user").replace(messages=[{"role": "tool", "content": "R"}])]
    gateway = gateway_of(subject)

    def validating(request):
        subject.contract.validate(request)
        return gateway.ids(request)

    assert damages(check(subject, gateway.ids, cases=cases)) == []
    assert damages(check(subject, gateway.ids, table={"validates": True}, cases=cases)) == ["accepted"]
    assert damages(check(subject, validating, table={"validates": True}, cases=cases)) == []


def test_a_conversion_passes_only_when_it_is_declared():
    def merged(messages):
        return [messages[0] | {"content": "\n\n".join(message["content"] for message in messages)}]

    def run(change, table=None):
        build = on_messages(gateway_of(thinking()), change)
        return check(thinking(), build, table=table, cases=[conversation("user user")])

    declared = {"conversions": ["merge_consecutive"]}
    assert 'conversions = ["merge_consecutive"]' in run(merged).findings[0].message
    assert damages(run(merged, declared)) == []
    assert damages(run(lambda messages: messages[-1:], declared)) == ["text lost"]


@pytest.mark.parametrize(("kept", "fails"), [(2, False), (1, True)])
def test_a_shape_that_the_template_cannot_take_may_be_converted_but_not_lost(kept, fails):
    def joined(message):
        content = message["content"]
        parts = [{"text": content}] if isinstance(content, str) else content
        return message | {"content": "".join(part["text"] for part in parts[:kept])}

    build = on_messages(gateway_of(thinking()), lambda messages: list(map(joined, messages)))
    parts = [{"type": "text", "text": "first"}, {"type": "text", "text": "second"}]
    result = check(thinking(), build, cases=[Case([{"role": "user", "content": parts}])])
    assert result.properties["adapter_equals_reference"].checked == 1
    assert result.failed() == fails


def test_a_declared_conversion_that_makes_the_template_drop_text_is_a_finding(tmp_path):
    template = tmp_path / "no_late_system.jinja"
    template.write_text(
        "{% for m in messages if m.role != 'system' or m == messages[0] %}"
        "<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    subject = model(template)

    def as_system(request):
        renamed = [m | {"role": "system"} if m["role"] == "developer" else m for m in request["messages"]]
        return subject.prompt(Case.from_dict(request | {"messages": renamed}))

    table = {"conversions": ["developer_as_system"]}
    assert damages(check(subject, as_system, table=table, cases=[conversation("developer user")])) == []
    late = [conversation("user assistant developer user")]
    assert damages(check(subject, as_system, table=table, cases=late)) == ["developer lost"]


def test_another_date_is_no_finding_but_a_changed_number_beside_it_is():
    subject = model(vocabularies.SMOLLM3)
    gateway = gateway_of(subject)

    def later(build):
        def dated(request):
            with frozen_clock(datetime(2029, 5, 1)):
                return build(request)

        return dated

    cases = [Case([{"role": "user", "content": "Due 14 March 2025."}])]
    assert "01 May 2029" in later(gateway.text)(cases[0].to_dict())
    assert damages(check(subject, later(gateway.ids), cases=cases)) == []
    redating = on_text(gateway, lambda text: text.replace("2025", "2029"))
    assert damages(check(subject, later(redating), cases=cases)) == ["number changed"]


def test_a_bare_template_takes_the_gateways_own_special_tokens():
    bare = model(template_path("mistralai-Mistral-7B-Instruct-v0.2"))
    gateway = gateway_of(instruct())
    assert check(bare, gateway.text, examples=0).findings == []
    with pytest.raises(ServingError, match="--tokenizer"):
        check(bare, gateway.ids, examples=0)


def test_ids_outside_the_vocabulary_are_a_finding():
    gateway = gateway_of(instruct())
    result = check(instruct(), lambda request: [*gateway.ids(request), -100], cases=[conversation("user")])
    assert damages(result) == ["unknown token"]


def test_a_server_gets_the_wire_form_and_the_reference_the_equivalent_case():
    gateway = gateway_of(thinking())

    def render(request):
        body = {key: value for key, value in request.body.items() if key != "tool_choice"}
        for message in body["messages"]:
            for call in message.get("tool_calls") or ():
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        try:
            return 200, {"token_ids": gateway.ids(body)}
        except Exception as error:
            return 400, {"error": str(error)}

    with serving(render) as mock:
        result = check(thinking(), f"vllm:{mock.url}", examples=150)
    assert result.findings == []
    assert result.properties["adapter_equals_reference"].checked > 150
