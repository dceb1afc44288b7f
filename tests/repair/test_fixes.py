"""Each kind of fault gets the patch that a person would write, and no patch does harm."""

import pytest

import chatfuzz
from chatfuzz.repair.edits import Edit, Proposal
from tests.cli.support import MODEL, model
from tests.repair.support import CALLS, SOUND, edited, fixed, prompt, saved

CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"on": True, "city": "Алматы"}}}
TALK = [
    *(("system", "Be Brief."), ("user", "Hi"), ("system", "Now.")),
    {"role": "assistant", "content": "", "tool_calls": [CALL, CALL]},
    *(("tool", "1"), ("tool", "2"), ("assistant", "Done")),
]
FAULTS = {
    "a filter": ("{{- content }}", "{{- content | upper }}"),
    "arguments encoded twice": ("arguments | tojson", "arguments | tojson | tojson"),
    "a late system message": ("in messages %}", "in messages if message.role != 'system' %}"),
    "the flag": ("{%- if add_generation_prompt %}", "{%- if messages %}"),
    "a doubled marker": ("'<|im_end|>\\n' }}\n{%- endfor", "'<|im_end|><|im_end|>\\n' }}\n{%- endfor"),
}


@pytest.mark.parametrize(("old", "new"), FAULTS.values(), ids=FAULTS)
def test_one_edit_is_undone(tmp_path, old, new):
    repair = fixed(tmp_path, edited(old, new), unsafe=True)
    for flag in (True, False):
        assert prompt(repair.template, *TALK, add_generation_prompt=flag) == prompt(
            SOUND, *TALK, add_generation_prompt=flag
        )
    assert all(finding.patch for finding in repair.result.failing())


def test_lost_calls_are_written_as_the_prompt_asks(tmp_path):
    repair = fixed(tmp_path, edited(CALLS, ""))
    written = '<tool_call>\n{"name": "f", "arguments": {"on": true, "city": "Алматы"}}\n</tool_call>'
    assert f"assistant\n{written}\n{written}<|im_end|>" in prompt(repair.template, *TALK)


def test_no_form_of_call_is_made_up(tmp_path):
    template = edited(CALLS, "").replace(
        '<tool_call>\\n{"name": NAME, "arguments": OBJECT}\\n</tool_call>', "you like"
    )
    [lost] = [o for o in fixed(tmp_path, template, unsafe=True).outcomes if o.finding.field == "call"]
    assert (lost.status, lost.finding.patch) == ("left", None)
    assert "refuse the request" in lost.finding.remedy


def test_wire_shapes_give_the_usual_prompt(tmp_path):
    repair = fixed(tmp_path, SOUND)
    parts = [{"type": "text", "text": text} for text in "ab"]
    assert prompt(repair.template, ("user", parts)) == prompt(SOUND, ("user", "a\nb"))
    as_text = {**CALL, "function": {"name": "f", "arguments": '{"on": true, "city": "Алматы"}'}}
    calls = [{"role": "assistant", "content": "", "tool_calls": [call]} for call in (as_text, CALL)]
    assert prompt(repair.template, ("user", "a"), calls[0]) == prompt(SOUND, ("user", "a"), calls[1])
    patches = {finding.field: finding.patch for finding in repair.result.findings}
    assert "text_of" in patches["parts"]
    assert "text_of" not in patches["argument"]


def test_a_fix_that_changes_ordinary_prompts_waits_for_unsafe(tmp_path):
    template = edited(*FAULTS["the flag"])
    repair = fixed(tmp_path, template)
    assert [o.finding.damage for o in repair.outcomes if o.status == "withheld"] == ["start_unasked"]
    assert prompt(repair.template, *TALK, add_generation_prompt=False) == prompt(
        template, *TALK, add_generation_prompt=False
    )


EDITS = {
    "none": "content",
    "a refusal": "raise_exception('no') if message.role == 'user' else content",
    "a change elsewhere": "content ~ (' ' if message.role == 'tool' else '')",
    "a loss elsewhere": "content if loop.index < 5 else ''",
    "a crash elsewhere": "content + message.missing if message.role == 'developer' else content",
    "a filter that minijinja lacks": "content | center(0)",
}


@pytest.mark.parametrize(("harm", "text"), EDITS.items(), ids=EDITS)
def test_only_a_harmless_edit_is_kept(tmp_path, monkeypatch, harm, text):
    template = edited(
        "{{- content }}", "{{- content | replace('z', 'Z') if message.role == 'user' else content }}"
    )
    start = template.index("content | replace")
    edit = Edit(start, template.index(" }}", start), text)
    monkeypatch.setattr("chatfuzz.repair.search.proposals_for", lambda _: [Proposal("Edit", [edit])])
    assert bool(fixed(tmp_path, template, unsafe=True).patch) == (harm == "none")


def test_an_edit_since_the_approved_template_is_undone(tmp_path):
    approved = (MODEL / "chat_template.jinja").read_text()
    folder = model(tmp_path / "model", edited("Ground the answer", "Base the answer", approved))
    assert chatfuzz.fix(folder, "chatml", unsafe=True, examples=0).template == approved


THINKING = """\
{%- for message in messages %}
    {%- set content = message.content %}
    {%- if message.role == 'assistant' %}
        {%- set thought = message.reasoning_content or '' %}
        {%- if '</think>' in content %}
            {%- set thought = content.split('</think>')[0].split('<think>')[-1].strip() %}
            {%- set content = content.split('</think>')[-1].lstrip() %}
        {%- endif %}
        {{- '<|im_start|>assistant\\n' }}
        {{- '<think>\\n' + thought + '\\n</think>\\n\\n' if loop.last else '' }}
        {{- content + '<|im_end|>\\n' }}
    {%- else %}
        {{- '<|im_start|>' + message.role + '\\n' + content + '<|im_end|>\\n' }}
    {%- endif %}
{%- endfor %}
{{- '<|im_start|>assistant\\n' if add_generation_prompt else '' }}"""


def test_reasoning_in_the_text_is_kept_and_can_be_continued(tmp_path):
    original, patched = THINKING, fixed(tmp_path, THINKING, unsafe=True, examples=150).template
    begun = prompt(patched, ("user", "Hi"), ("assistant", "<think>\nSo"), continue_final_message=True)
    assert begun.endswith("<|im_start|>assistant\n<think>\nSo")
    assert "assistant\nYes.No.<|im_end|>" in prompt(
        patched, ("user", "Hi"), ("assistant", "Yes.<think>Hm</think>No."), ("user", "?")
    )
    usual = ("user", "Hi"), ("assistant", "<think>\nHm\n</think>\n\nYes.")
    assert prompt(patched, *usual, add_generation_prompt=False) == prompt(
        original, *usual, add_generation_prompt=False
    )


def test_a_template_that_does_not_compile_is_left(tmp_path):
    repair = chatfuzz.fix(saved(tmp_path, "{% for m in messages %}"))
    assert (repair.patch, [outcome.status for outcome in repair.outcomes]) == ("", ["left"])
