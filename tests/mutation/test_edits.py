import pytest
from jinja2 import nodes

from chatfuzz.engine.target import open_target
from chatfuzz.loading.analysis import parse
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.syntax import Syntax
from chatfuzz.mutation.adapters import FAULTS
from chatfuzz.mutation.harmless import HARMLESS, rewritten
from chatfuzz.mutation.held_out import HELD_OUT
from chatfuzz.mutation.mutants import TemplateMutant, mutants_of
from chatfuzz.mutation.operators import TUNING
from chatfuzz.mutation.sites import Sites
from chatfuzz.mutation.witnesses import Witnesses
from tests.corpus import template_path

NAMES = ["Qwen-Qwen3-0.6B", "meta-llama-Llama-3.1-8B-Instruct", "mistralai-Mistral-7B-Instruct-v0.3"]


def source(name):
    return template_path(name).read_text("utf-8")


@pytest.mark.parametrize("name", [*NAMES, "openai-gpt-oss-120b"])
def test_each_expression_is_found_at_its_own_place(name):
    syntax = Syntax(source(name))
    assert syntax.tree == parse(source(name))
    kinds = (nodes.Filter, nodes.Call, nodes.Getattr, nodes.Add, nodes.Compare, nodes.Not, nodes.Const)
    found = list(syntax.each(*kinds))
    assert len(found) > 100
    for node in found:
        assert parse(f"{{{{ {syntax.text(node)} }}}}").body[0].nodes == [node]


def test_places_survive_line_endings_comments_and_stripped_space():
    syntax = Syntax("{# a #}\r\n  {%- if (a) -%}\r\n a {% raw %}{{ a }}{% endraw %}{{ a|b|c(1) }}{% endif %}")
    assert [syntax.text(node) for node in syntax.each(nodes.Filter)] == ["a|b|c(1)", "a|b"]
    test = next(syntax.each(nodes.If)).test
    assert (syntax.text(test), syntax.line(syntax.span(test).start)) == ("(a)", 2)


@pytest.mark.parametrize("operator", TUNING + HELD_OUT + HARMLESS, ids=lambda operator: operator.name)
def test_every_operator_makes_edits_that_parse(operator):
    made = 0
    for sites in map(Sites, map(source, NAMES)):
        for edit in list(operator.edits(sites))[::5]:
            assert sites.apply(edit) != sites.source
            parse(sites.apply(edit))
            made += 1
    assert made


def test_about_a_third_is_held_out_with_some_of_each_kind():
    assert {operator.kind for operator in HELD_OUT} == {operator.kind for operator in TUNING}
    assert 0.3 < len(HELD_OUT) / len(HELD_OUT + TUNING) < 0.4
    assert {fault.held_out for fault in FAULTS} == {True, False}


def test_a_sample_has_every_operator_before_any_twice_and_follows_the_seed():
    bundle = open_target(str(template_path(NAMES[1]))).subject.bundle

    def names(selection, seed=0):
        return [getattr(m, "operator", None) or m.name for m in mutants_of(bundle, selection, seed)]

    every = names("all")
    assert set(every[: len(set(every))]) == set(every)
    assert set(names("tuning")).isdisjoint(names("held_out"))
    assert sorted(names("tuning") + names("held_out")) == sorted(every)
    assert every == names("all") != names("all", 1)


def test_a_tool_use_template_is_edited_too():
    bundle = open_target(str(template_path(NAMES[0]))).subject.bundle
    bundle.templates["tool_use"] = source(NAMES[1])
    mutant = next(m for m in mutants_of(bundle) if isinstance(m, TemplateMutant) and m.name == "tool_use")
    assert mutant.bundle(bundle).templates == {"default": source(NAMES[0]), "tool_use": mutant.template}


@pytest.mark.parametrize("name", NAMES)
def test_harmless_edits_change_no_prompt(name):
    subject = open_target(str(template_path(name))).subject
    other = rewritten(source(name), 6 * len(HARMLESS))
    assert parse(other) != parse(source(name))
    reference = Reference(subject.bundle.with_template(other))
    for case, before in Witnesses(subject, examples=500).pool:
        outcome = reference.render(case)
        assert (outcome if isinstance(outcome, str) else None) == before.text
