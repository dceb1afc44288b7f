"""Every violation ends in a finding, and an open finding excuses its own damage and nothing else."""

import json
import re
from functools import partial

import pytest
from hypothesis import strategies as st

import chatfuzz
from chatfuzz import case_strategy
from chatfuzz.data.damage import Damage
from chatfuzz.data.extent import beyond, characters_between, joined
from chatfuzz.engine.run import run
from chatfuzz.storage.regressions import Regression
from tests.cli.support import PLAIN, edit, new_findings
from tests.properties.faults import FAULTS
from tests.serving import gateways
from tests.serving.runs import check, model, thinking
from tests.verdicts.support import GATEWAY, TOOLS, gateway, user, write

TRIM = "change(str.strip, 'user')"
WINDOW = (
    "if len(messages) > 8: request['messages'] = [m for m in messages[:1] if "
    "m['role'] == 'system'] + messages[-7:]"
)
LEAK = "KEPT.update(request.get('chat_template_kwargs', {})); request['chat_template_kwargs'] = KEPT"
EVERYONE = "'system', 'user', 'assistant', 'tool'"
PAIRS = {
    "trims results too": ([TRIM], [TRIM, "change(str.strip, 'tool')"]),
    "trims the system text too": ([TRIM], [TRIM, "change(str.strip, 'system')"]),
    "replaces another letter": (
        ["change(lambda text: text.replace('қ', 'к'), 'user')"],
        ["change(lambda text: text.replace('қ', 'к').replace('ң', 'н'), 'user')"],
    ),
    "loses the system message when it trims": (
        [WINDOW],
        ["if len(messages) > 8: request['messages'] = messages[-7:]"],
    ),
    "cuts history beside a leak": ([LEAK], [LEAK, "request['messages'] = messages[-8:]"]),
    "adds text beside a leak": ([LEAK], [LEAK, "change(lambda text: text + ' Be brief.', 'system')"]),
}


def gate(cli, *options):
    status = cli("check", "--examples", "100", "--json", "r.json", *options).status
    return status, [f for f in new_findings("r.json") if f["path"] == "adapter"]


def served(tmp_path, lines, known=(), seed=0, examples=600):
    """The findings of a run on a gateway that are not known, as regressions."""
    names = {}
    exec(GATEWAY.format(template=TOOLS, body="\n    ".join(lines)), names)
    subject = model(write(tmp_path / "t.jinja", TOOLS))
    result = check(subject, names["build"], regressions=known, seed=seed, examples=examples, coverage=False)
    assert not result.problems
    return [Regression.of(finding, "mine", "open", "Known.") for finding in result.failing()]


@pytest.mark.parametrize("name", PAIRS)
def test_a_gateway_whose_open_fault_grows_is_red(tmp_path, name):
    first, second = PAIRS[name]
    gated = partial(served, tmp_path, examples=60)
    known = gated(first)
    assert known and gated(first, known, seed=1) == []
    new = gated(second, known)
    assert new and {regression.id for regression in new}.isdisjoint(regression.id for regression in known)


def test_a_header_that_is_known_to_be_added_again_does_not_excuse_more_after_it():
    faithful = gateways.Gateway(thinking().bundle)

    def appending(text, known=()):
        more = thinking().reference.encode(text)
        return check(thinking(), lambda r: faithful.ids(r) + more, regressions=known, examples=0).failing()

    header = "<|im_start|>assistant\n"
    known = [Regression.of(finding, "mine", "open", "Known.") for finding in appending(header)]
    assert known and not appending(header, known) and appending(f"{header}<|im_end|>", known)


def test_the_extent_is_saved_and_promoted(cli):
    cli("init", write("t.jinja", PLAIN), "--name", "mine", "--adapter", gateway(TRIM))
    assert ["user"] in [finding["covers"] for finding in gate(cli)[1]]
    cli("promote", "all", "--reason", "known")
    gateway(TRIM, "change(str.strip, 'system')")
    assert gate(cli)[0] == 1
    cli("promote", "all", "--reason", "known too")
    assert gate(cli) == (0, [])


@pytest.mark.parametrize(
    "how",
    [
        "lambda text: __import__('unicodedata').normalize('NFKC', text)",
        "lambda text: text.translate(str.maketrans('әғқңөұүһі', 'агкноуухи'))",
        "lambda text: ''.join(c for c in text if ord(c) < 0x10000)",
    ],
    ids=["NFKC", "a table of letters", "a range"],
)
def test_one_cause_that_touches_many_characters_and_fields_is_one_finding(tmp_path, how):
    lines = [f"change({how}, {EVERYONE})"]
    known = served(tmp_path, lines)
    assert len({(regression.damage, *regression.features) for regression in known}) == len(known) <= 4
    assert served(tmp_path, lines, known, seed=1) == []


def test_a_template_that_replaces_a_second_letter_is_red(cli):
    template = write("t.jinja", PLAIN.replace("m.content", "m.content | replace('қ', 'к')"))
    cli("init", template, "--name", "mine")
    gate(cli)
    cli("promote", "all", "--reason", "known")
    edit(template, "'к')", "'к') | replace('ң', 'н')")
    cli("approve", "--reason", "more")
    assert gate(cli)[0] == 1
    assert all("ң" in json.dumps(f["case"], ensure_ascii=False) for f in new_findings("r.json"))


def test_a_loss_that_needs_a_key_is_an_error_where_the_user_sends_that_key(tmp_path):
    @case_strategy
    def named(contract):
        return st.just({"messages": [user("Hello", name="Aigerim")]})

    template = write(tmp_path / "t.jinja", PLAIN.replace("in messages", "in messages if not m.name"))
    result = chatfuzz.check(template, strategies=[named], examples=2)
    assert ("messages_kept", "user", ["extra_key"]) in [
        (f.property, f.field, f.features) for f in result.failing()
    ]


def test_a_warning_in_a_given_request_does_not_hide_an_error_of_the_same_kind(cli):
    template = write(
        "t.jinja", PLAIN.replace("in messages", "in messages if m.role != 'developer' and not m.name")
    )
    rules = [{"role": "system", "content": "One.", "name": "ops"}, {"role": "developer", "content": "Two."}]
    for messages in (rules, rules[::-1]):
        cli("check", template, "--case", write("c.json", [*messages, user("Hi")]), "--json", "r.json")
        assert {f["severity"] for f in new_findings("r.json") if f["damage"] == "lost"} == {
            "error",
            "warning",
        }


def assert_accounted_for(result):
    for name, tally in result.properties.items():
        assert tally.violated <= sum(f.count for f in result.findings if f.property == name), name
    patterns = [re.escape(damage).replace(r"\{\}", ".+") for damage in Damage]
    assert all(re.fullmatch("|".join(patterns), finding.damage) for finding in result.findings)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.property}-{fault.name}")
def test_every_violation_of_a_template_belongs_to_a_finding(fault):
    assert_accounted_for(run(fault.variant.target(), examples=0))


@pytest.mark.parametrize("name", gateways.FAULTS)
def test_every_violation_of_a_gateway_belongs_to_a_finding(name):
    result = check(thinking(), gateways.FAULTS[name][0](gateways.Gateway(thinking().bundle)), examples=0)
    assert_accounted_for(result)
    assert result.properties["adapter_equals_reference"].checked > 30


def test_the_reductions_of_a_gateway_that_is_wrong_in_many_ways_are_bounded():
    faithful, calls = gateways.Gateway(thinking().bundle), []

    def erratic(request):
        calls.append(None)
        ids = faithful.ids(request)
        return ids if len(ids) < 40 else ids[: len(ids) % 31] + ids[len(ids) % 31 + len(ids) % 5 :]

    result = check(thinking(), erratic, examples=0)
    assert result.failed() and len(calls) < 2 * result.cases + 2500
    assert_accounted_for(result)


def test_an_extent_lists_a_few_characters_and_names_the_class_of_many():
    few, many = (
        characters_between("қаң", "кан"),
        characters_between("".join(map(chr, range(0x410, 0x440))), ""),
    )
    assert few == {"U+049B", "U+04A3"} and joined(many) == {"any letter"}
    assert beyond(few | {"U+200B", "user"}, joined(many)) == {"U+200B", "user"}
    assert not beyond(few, characters_between("Word", "word"))
