import pytest

from chatfuzz.coverage.tracker import Tracker
from chatfuzz.data.build import conversation
from chatfuzz.engine.run import run
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, fixed_cases, generated_cases
from chatfuzz.engine.target import open_target, target_of
from chatfuzz.loading.bundle import Bundle
from tests.corpus import template_path

TEMPLATE = """\
{%- macro head(role) %}<|{{ 'model' if role == 'assistant' else role }}|>{% endmacro %}
{%- for message in messages if message.content != 'never sent' %}
{%- if message.role == 'user' %}{{ head('user') }}
{%- elif message.role == 'wizard' %}{{ raise_exception('no') }}
{%- else %}{{ head(message.role) }}
{%- endif %}{{ message.content }}<|end|>
{%- for spell in message.spells %}{{ spell }}{% endfor %}
{%- endfor %}
{%- if add_generation_prompt %}{{ head('assistant') }}{% endif %}"""
NAMES = ["Qwen-Qwen3-0.6B", "openai-gpt-oss-120b", "HuggingFaceTB-SmolLM3-3B", "zai-org-GLM-4.5-Air"]


def bundle(template=TEMPLATE, **named):
    return Bundle("own", {"default": template, **named})


def test_each_kind_of_branch_is_counted_and_shown_with_its_line():
    tracker = Tracker(bundle())
    assert (tracker.result().reached, tracker.result().total) == (0, 9)
    tracker.follow(conversation("user", "closed"))
    assert tracker.result().unreached == [
        (1, "inline if role == 'assistant'"),
        (4, "elif message.role == 'wizard'"),
        (4, "else of elif message.role == 'wizard'"),
        (7, "for spell in message.spells"),
        (9, "if add_generation_prompt"),
    ]


def test_a_branch_that_raises_is_reached():
    tracker = Tracker(bundle())
    assert tracker.follow(conversation("wizard")).kind == "refused"
    assert (4, "elif message.role == 'wizard'") not in tracker.result().unreached


def test_two_trackers_of_one_template_keep_apart():
    first, second = Tracker(bundle()), Tracker(bundle())
    first.follow(conversation("user"))
    assert first.result().reached > second.result().reached == 0


def test_the_tool_use_template_has_branches_of_its_own():
    tracker = Tracker(bundle(tool_use="{% if tools[1:] %}several{% endif %}"))
    tracker.follow(conversation("tools user"))
    assert (tracker.result().reached, tracker.result().total) == (1, 11)
    assert (1, "tool_use: if tools[1:]") in tracker.result().unreached


def test_a_default_run_reports_coverage_and_the_matrix_alone_does_not():
    coverage = run(target_of(bundle())).coverage
    assert (7, "for spell in message.spells") in coverage.unreached
    assert 7 <= coverage.reached < coverage.total == 9
    assert run(target_of(bundle()), examples=0).coverage is None


@pytest.mark.parametrize("template", ["{% if %}", "{% break %}", "{{ messages[0].content * 10**10 }}"])
def test_a_broken_template_has_its_finding_and_no_coverage(template):
    result = run(target_of(bundle(template)))
    assert [finding.field for finding in result.findings] == ["template"]
    assert result.coverage is None


def test_the_copy_runs_in_the_sandbox():
    outcome = Tracker(bundle("{% if messages.append(1) %}{% endif %}")).follow(conversation("user"))
    assert outcome.error == "SecurityError"


@pytest.mark.parametrize("name", NAMES)
def test_the_copy_writes_what_the_template_does_and_the_run_misses_little(name):
    target = open_target(str(template_path(name)))
    subject, tracker = target.subject, Tracker(target.subject.bundle)
    for case in (*fixed_cases(subject), *generated_cases(subject, DEFAULT_EXAMPLES, 0)):
        copied, real = tracker.follow(case), subject.prompt(case)
        assert copied == real if isinstance(real, str) else copied.kind == real.kind
    assert run(target).coverage.reached >= 0.97 * tracker.result().reached > 20


def test_coverage_alters_no_verdict():
    with_it, without = (run(open_target(str(template_path(NAMES[0]))), coverage=on) for on in (True, False))
    assert with_it.findings
    assert with_it.model_copy(update={"coverage": None}) == without
