import io
import json
import os
import re
import subprocess

import pytest
from rich.console import Console

from chatfuzz.data.results import Problem, Side
from chatfuzz.rendering.evidence import evidence_of, side_of
from chatfuzz.reports.diff import format_diff
from chatfuzz.reports.progress import progress
from chatfuzz.reports.summary import command
from chatfuzz.reports.terminal import print_report
from chatfuzz.reports.text import case_lines, format_finding, format_problem
from tests.reports.samples import HOSTILE, RAW, finding, hostile, many, realistic, smollm3


def printed(report, encoding="utf-8", **options):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, newline="")
    print_report(report, Console(file=stream, force_terminal=False, width=60), **options)
    stream.seek(0)
    return stream.read()


def pointed_at(text):
    lines = text.split("\n")
    return [lines[n - 1][line.index("^") :] for n, line in enumerate(lines) if line.strip() == "^"]


def test_a_finding_says_what_why_where_and_how_to_see_it_again():
    found = realistic().targets[0].findings[2]
    text = format_finding(found)
    assert found.message in text
    assert "next one, so the model" in text
    assert '{"role": "system", "content": "Сәлем\\u200b!"}' in text
    assert "<|im_end|>\\n<|im_start|>assistant\\n'" in text
    assert all(str(number) in text for number in found.evidence.actual.ids[-8:])
    assert text.endswith("--case 'my cases/turns_closed-7be01d44.json'")


def test_both_sides_are_shown_at_a_difference_far_from_the_tail():
    prompt = "<|im_start|>" + "word " * 100 + "end"
    sides = side_of(smollm3(), "adapter", "<|im_start|>" + prompt), side_of(smollm3(), "reference", prompt)
    text = format_finding(finding(evidence=evidence_of(*sides)))
    assert "first difference at character 12, token 1" in text
    assert "adapter: 527 characters, 103 IDs" in text
    assert "reference: 515 characters, 102 IDs" in text
    assert "'<|im_start|>' at 0, 1\n" in text
    assert [rest[:6] for rest in pointed_at(text)] == ["<|im_s", "'<|im_", "word w", "'word'"]
    assert text.count("word end'") == 2


@pytest.mark.parametrize("before", ["", "it's ", "'\"\\", "\n\u200b", "y" * 500])
def test_the_caret_is_under_the_damage(before):
    evidence = evidence_of(Side(label="r", text=before + "X'"), char=len(before))
    assert [rest[0] for rest in pointed_at(format_finding(finding(evidence=evidence)))] == ["X"]


def test_a_printed_case_is_json_and_a_huge_one_is_cut():
    case = {"messages": [{"content": "\x1b\u202eә"}, {"content": 1.0}], "tools": []}
    assert json.loads("\n".join(case_lines(case))) == case
    assert len(format_finding(finding(case={"messages": [{"content": "x" * 9999}] * 999}))) < 15_000


def test_a_diff_shows_every_changed_line_and_token():
    old, new = (
        side_of(smollm3(), "s", f"{a}\n" + "same\n" * 9 + b) for a, b in (("cat", "end"), ("dog", "end "))
    )
    text = format_diff(Problem(kind="snapshot", name="n", message="m", evidence=evidence_of(new, old)))
    for line in (
        "- 'cat\\n'",
        "+ 'dog\\n'",
        "- 'end'",
        "+ 'end '",
        f"- {old.ids[0]} 'cat'",
        f"+ {new.ids[-1]} ' '",
    ):
        assert f"  {line}" in text.split("\n")


def test_a_report_lists_what_is_known_and_what_did_not_run():
    text = printed(realistic(), verbose=True)
    assert re.search("known +calls_kept-91d2e6f0 .* Reported upstream.", text)
    assert "the template has no generation block: loss_mask" in text
    assert "no case applied: media_placeholders" in text
    assert "1 held, 4 violated, 2 not run" in text
    assert "line 42: {%- if python_tools -%}" in text
    assert text.endswith("Failed: 2 errors, 1 problem, 1 warning, 1 known finding in 512 cases.\n")


def test_errors_are_in_full_and_the_end_lists_everything_with_the_most_ordinary_request_first():
    text = printed(realistic())
    blocks = re.findall(r"^(?:error|warning) (\w+)", text, re.M)
    assert blocks == ["turns_closed", "adapter_parity"]
    listed = re.findall(r"^  (error|warning|known) +(\w+)-", text.split("  result ")[1], re.M)
    assert [name for _, name in listed] == [*blocks, "prefix_stable", "calls_kept"]
    assert text.count("prefix_stable") == 1
    assert "warning prefix_stable" in printed(realistic(), verbose=True)
    assert "warning prefix_stable" in printed(realistic().model_copy(update={"strict": True}))


def test_a_place_is_underlined_in_its_source():
    lines = format_finding(realistic().targets[0].findings[2]).split("\n")
    first = lines.index("    --> model/chat_template.jinja:12:9")
    shown = [
        (source[:5], source[marks.index(sign) : marks.rindex(sign) + 1])
        for source, marks, sign in (
            (*lines[first + 1 : first + 3], "^"),
            (*lines[first + 3 : first + 5], "-"),
        )
    ]
    assert shown == [("  12 ", "'ә' ~ system"), ("   3 ", "if tools")]
    assert len(lines[first + 3]) < 120


def test_github_gets_annotations_and_obeys_nothing_else(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    report = realistic()
    report.targets[0].findings[2].message = "100%\n::add-mask::x"
    stop, *lines = printed(report).split("\n")
    obeyed = lines[lines.index(f"::{stop.removeprefix('::stop-commands::')}::") + 1 :]
    commands = [line for line in obeyed if line.lstrip().startswith("::")]
    assert commands[0] == (
        "::error file=model/chat_template.jinja,line=12,col=9,endColumn=20,"
        "title=smollm3%3A turns_closed-7be01d44::100%25%0A::add-mask::x%0AClose the turn."
    )
    assert [line.split()[0] for line in commands] == ["::error", "::error", "::warning"]


def test_many_targets_get_a_line_each():
    text = printed(many(786))
    assert text.count("templates/model-") == 786
    assert len(text.splitlines()) < 800
    assert "786 targets, 197 failed, 196 not checked" in text


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
@pytest.mark.parametrize(("verbose", "copies"), [(True, 1), (False, 1), (False, 5)])
def test_hostile_text_stays_text(encoding, verbose, copies):
    report = hostile()
    report.targets *= copies
    text = printed(report, encoding, verbose=verbose)
    assert not set(text) & set(RAW)
    assert "\\x1b[2J" in text
    assert "[/bold][link=x]:smile:" in text
    assert ("Алматы" if encoding == "utf-8" else "\\u0410\\u043b") in text


def test_the_plain_formatters_are_safe_too():
    target = hostile().targets[0]
    texts = [
        *map(format_finding, target.findings),
        *map(format_problem, target.problems),
        *map(format_diff, target.problems),
    ]
    assert not set("".join(texts)) & set(RAW)


@pytest.mark.parametrize("ascii_only", [False, True])
def test_a_shell_reads_the_command_back(ascii_only):
    arguments = ["a b", "it's", "$(echo x)`echo y`", "", "*", "Алматы", "\x1b1\n'\\!\u202e", "\udcff"]
    line = command(["printf", "%s\\0", *arguments], ascii_only)
    assert line.isprintable()
    assert line.isascii() == ascii_only
    output = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert [os.fsdecode(part) for part in output.split(b"\0")[:-1]] == arguments


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    console = Console(file=stream, force_terminal=terminal, width=900, _environ={"TERM": "xterm"})
    with progress(console, 2, HOSTILE) as advance:
        advance(status=HOSTILE)
    stream.seek(0)
    text = stream.read()
    assert ("50%" in text and "[/bold]" in text and "\x1b[2J" not in text) if terminal else text == ""
