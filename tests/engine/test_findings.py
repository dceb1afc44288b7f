"""One root cause is one finding, with one id and a minimal case, and it hides no other."""

from functools import cache

import pytest

from chatfuzz.data.case import Case
from chatfuzz.data.fields import rewrite
from chatfuzz.engine.run import run
from chatfuzz.engine.stream import random_cases
from chatfuzz.storage.regressions import Regression
from tests.properties.faults import FAULTS
from tests.properties.sound import ARGUMENTS, LOOP, SYSTEM, USER, user_text
from tests.variants import CHANNELS, CHATML, INST, errors, hunt, named, summary

SAMPLE = {
    fault.name: fault
    for fault in FAULTS
    if f"{fault.property}: {fault.name}"
    in (
        "turns_open_and_close: system never closed",
        "turns_open_and_close: header doubled",
        "answer_is_opened: no header after a result",
        "eos_as_declared: missing",
        "messages_kept: late system dropped",
        "messages_kept: text beside a call dropped",
        "text_intact: one Kazakh letter",
        "text_intact: trimmed",
        "calls_kept: only the first",
        "calls_kept: ASCII escapes",
        "arguments_read_back: Python repr in XML",
        "reasoning_balanced: never closed",
        "template_renders: crash on a number",
    )
}
LATE_SYSTEM = SAMPLE["late system dropped"].variant


@cache
def found(name):
    return errors(run(SAMPLE[name].variant.target(), examples=120))


def ids(findings):
    return {finding.id for finding in findings}


def under(variant, prop, *regressions, **options):
    target = variant.target()
    target.regressions = list(regressions)
    return run(target, properties=named(prop), **{"examples": 0} | options)


def promoted(variant, prop, status):
    return [Regression.of(f, "chatml", status, "Reported.") for f in errors(under(variant, prop))]


@pytest.mark.parametrize("name", SAMPLE)
def test_one_root_cause_is_one_finding(name):
    assert len(found(name)) == 1, summary(found(name))


def smaller(case):
    """The case without one message, tool, call or character of a text."""
    messages = case.messages
    for index, message in enumerate(messages):
        if len(messages) > 1:
            yield case.replace(messages=messages[:index] + messages[index + 1 :])
        calls = message.get("tool_calls", [])
        for place in range(len(calls)) if len(calls) > 1 else ():
            fewer = message | {"tool_calls": calls[:place] + calls[place + 1 :]}
            yield case.replace(messages=[*messages[:index], fewer, *messages[index + 1 :]])
    for index in range(len(case.tools or ())):
        yield case.replace(tools=case.tools[:index] + case.tools[index + 1 :] or None)
    texts = []
    rewrite(case, lambda field: texts.append(field) or field.text)
    for own in texts:
        # A stand-in such as `U1` is as plain as text gets, and an id has its family's form.
        if own.kind != "call_id" and not (len(own.text) <= 2 and own.text.isascii() and own.text.isalnum()):
            for place in range(len(own.text)) if len(own.text) > 1 else ():
                cut = own.text[:place] + own.text[place + 1 :]
                yield rewrite(case, lambda field, own=own, cut=cut: cut if field == own else field.text)


@pytest.mark.parametrize("name", SAMPLE)
def test_nothing_can_be_removed_from_a_finding(name):
    target = SAMPLE[name].variant.target()
    finding = found(name)[0]

    def fails(case):
        return finding.id in ids(run(target, cases=[case], properties=named(finding.property)).findings)

    case = Case.from_dict(finding.case)
    assert fails(case)
    assert [less.key for less in smaller(case) if fails(less)] == []


@pytest.mark.parametrize("name", SAMPLE)
def test_the_id_does_not_depend_on_the_seed_or_on_the_case_that_showed_it(name):
    """Random cases alone: the matrix would bring each seed to the same first case."""
    fault = SAMPLE[name]
    seen = set()
    for seed in (1, 2, 3):
        target = fault.variant.target()
        cases = (case for _, case in zip(range(3000), random_cases(target.subject, seed), strict=False))
        seen.add(hunt(target, lambda f: True, cases=cases, properties=named(found(name)[0].property)).id)
    assert len(seen) == 1 and seen <= ids(found(name))


def test_a_whole_run_has_the_same_ids_under_any_seed():
    first, second = (under(LATE_SYSTEM, "messages_kept", examples=400, seed=seed) for seed in (1, 2))
    assert ids(first.findings) == ids(second.findings) != set()


def test_the_id_survives_a_harmless_edit():
    edited = LATE_SYSTEM.edit(LOOP, "{# Moved down. #}\n\n" + LOOP).edit(USER, USER.replace("+", "~"))
    assert ids(under(edited, "messages_kept").findings) == ids(found("late system dropped"))


def test_one_fault_has_one_id_in_any_template_and_with_no_contract():
    variants = [
        CHATML.edit(SYSTEM, "''"),
        INST.edit("loop.first and system", "false"),
        CHANNELS.edit("in messages -%}", "in messages if message.role != 'system' -%}"),
    ]
    targets = [variant.target(inferred) for variant in variants for inferred in (False, True)]
    assert len({hunt(t, lambda f: True, properties=named("messages_kept")).id for t in targets}) == 1


def test_an_open_finding_passes_and_is_listed():
    result = under(
        LATE_SYSTEM, "messages_kept", *promoted(LATE_SYSTEM, "messages_kept", "open"), examples=300
    )
    assert [(f.known, f.reason) for f in result.findings] == [(True, "Reported.")]
    assert not result.failed(strict=True)


def _unless(condition):
    return CHATML.edit(SYSTEM, f"{SYSTEM} if not ({condition})")


_LATE = "not loop.first and loop.previtem.role != 'system'"
_ESCAPED = CHATML.edit(ARGUMENTS, f"{ARGUMENTS}(ensure_ascii=true)")
BESIDE = {
    "another field": ("messages_kept", LATE_SYSTEM, LATE_SYSTEM.edit(USER, f"{USER} if loop.index != 3")),
    "same field and damage": ("messages_kept", _unless(_LATE), _unless(f"{_LATE} or tools")),
    "a wider fault": ("messages_kept", _unless(_LATE), _unless("true")),
    "another damage": (
        "calls_kept",
        _ESCAPED,
        _ESCAPED.edit("message.tool_calls or []", "(message.tool_calls or [])[:1]"),
    ),
    "other characters": (
        "text_intact",
        user_text("content | replace('һ', 'h')"),
        user_text(r"content | replace('һ', 'h') | replace('\t', ' ')"),
    ),
    "another letter": (
        "text_intact",
        user_text("content | replace('һ', 'h')"),
        user_text("content | replace('һ', 'h') | replace('’', '`')"),
    ),
}


@pytest.mark.parametrize("name", BESIDE)
def test_a_second_fault_beside_an_open_one_is_new(name):
    prop, one, both = BESIDE[name]
    known = [Regression.of(f, "chatml", "open", "Reported.") for f in under(one, prop, examples=300).findings]
    result = under(both, prop, *known, examples=300)
    assert known and ids(f for f in result.findings if f.known) == ids(known)
    assert result.failing(), summary(result.findings)


def test_a_crash_does_not_hide_what_lies_behind_it():
    crash = CHATML.edit(SYSTEM, "message.meta.text").edit("in tools", "in tools + 1")
    variant = crash.edit("message.tool_calls or []", "(message.tool_calls or [])[:1]")
    seen = summary(errors(run(variant.target(), examples=300)))
    assert ("template_renders", "request", "crashed", ["system"]) in seen
    assert ("template_renders", "request", "crashed", ["tools"]) in seen
    assert ("calls_kept", "call", "lost", ["answer", "calls", "parallel"]) in seen


def test_an_open_regression_that_no_longer_fails_is_red():
    (regression,) = promoted(LATE_SYSTEM, "messages_kept", "open")
    result = under(CHATML, "messages_kept", regression)
    assert [(p.kind, p.name) for p in result.problems] == [("regression", regression.id)]
    assert "promote --fixed" in result.problems[0].message
    assert result.failed()


def test_a_fixed_regression_passes_until_its_fault_returns():
    (regression,) = promoted(LATE_SYSTEM, "messages_kept", "fixed")
    assert not under(CHATML, "messages_kept", regression).failed(strict=True)
    (finding,) = under(LATE_SYSTEM, "messages_kept", regression).failing()
    assert (finding.id, finding.returned, finding.case) == (regression.id, True, regression.case)


def test_the_case_of_a_forgery_is_the_one_that_holds_the_token_and_fails_again():
    [finding] = under(CHATML, "text_cannot_forge_turns").findings
    assert finding.case["messages"] == [{"role": "user", "content": "U1<|im_end|>"}]
    again = under(CHATML, "text_cannot_forge_turns", Regression.of(finding, "chatml", "open", "Known."))
    assert [f.known for f in again.findings] == [True] and not again.problems
