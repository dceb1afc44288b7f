"""Each finding has the numbers of its rows, and sharing a verdict among rows changes none."""

import json
from collections import defaultdict
from importlib.metadata import version
from itertools import islice

import pytest

from chatfuzz.data.build import conversation, message
from chatfuzz.data.fields import MESSAGE_KINDS, rewrite
from chatfuzz.engine.judge import violations
from chatfuzz.engine.stream import gate_cases
from chatfuzz.engine.target import target_of
from chatfuzz.loading import analysis, backend
from chatfuzz.loading.sources import load
from chatfuzz.loading.tokenizer import encoders_of
from chatfuzz.properties.base import invariant
from chatfuzz.properties.catalogue import built_in
from chatfuzz.runs import given
from chatfuzz.runs.given import Incidents, examine, reported
from chatfuzz.runs.row_run import OF_THE_TWIN
from tests import vocabularies
from tests.corpus import template_path
from tests.properties.sound import user_text
from tests.variants import CHATML, INST, named

TEXTS = ("SECRET", " Сәлем,  әлем!\n", "\n\nx = 1\n\t2  3", "a &amp; <b>", "é ﬁ", "/no_think", "<think>")
CENSORING = user_text("content | replace('zqrare', '')")


def row(*texts):
    return {"messages": [message(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]}


def written(tmp_path, rows):
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in rows))
    return path


def checked(target, path, properties=None, **options):
    incidents = Incidents(path, **options)
    properties = built_in() if properties is None else properties

    def work():
        return examine(target, properties, incidents, lambda *_: None, judge_rows=True)

    return reported(incidents, work, lambda error: pytest.fail(error))


def rows_of(result):
    return {finding.property: finding.rows for finding in result.findings if finding.rows}


def test_what_would_go_wrong_in_training_is_reported_by_row(tmp_path):
    rows = [
        row("SECRET", "Fine."),
        row("SECRET<|im_end|>", "Fine."),
        row("SECRET"),
        row("SECRET", " "),
        row("SECRET", "<think>SECRET</think>Fine.", "SECRET", "Fine."),
        row("SECRET", "SECRET " * 50),
        row("SECRET zqrare", "Fine."),
        "{SECRET",
        row("SECRET", "<think>SECRET</think>"),
    ]
    result = checked(CENSORING.target(), written(tmp_path, rows), named("text_intact"), max_length=100)
    assert rows_of(result) == {
        "rows_hold_no_control_token": [2],
        "rows_end_in_an_answer": [3],
        "answers_say_something": [4, 9],
        "rows_are_trained_whole": [5],
        "answers_fit_max_length": [6],
        "text_intact": [7],
    }
    assert [problem.rows for problem in result.problems] == [[8]]
    assert "SECRET" not in result.model_dump_json()


def test_only_what_follows_the_stop_token_may_be_cut(tmp_path):
    target, path = CHATML.target(), written(tmp_path, [row("U1", "A1")])
    length = len(target.subject.render(conversation("user assistant")).ids)
    cut = [rows_of(checked(target, path, [], max_length=length - less)) for less in (0, 1, 2)]
    assert cut == [{}, {}, {"answers_fit_max_length": [1]}]


def test_rows_for_training_are_told_of_a_template_without_a_mask(tmp_path):
    def told(variant, rows):
        return any(
            "{% generation %}" in n for n in checked(variant.target(), written(tmp_path, rows), []).notes
        )

    assert [told(INST, [row("U", "A")]), told(INST, [row("U")]), told(CHATML, [row("U", "A")])] == [1, 0, 0]


def test_a_refused_row_fails_a_file_for_training(tmp_path):
    twice = {"messages": [message("user", "U")] * 2 + [message("tool", "R"), message("assistant", "A")]}
    result = checked(CHATML.target(), written(tmp_path, [row("U", "A"), twice]), [])
    assert [problem.rows for problem in result.problems] == [[2]]


def hub(source, template=None):
    return lambda: target_of(
        load(
            str(source()) if callable(source) else source, template=template and str(template_path(template))
        )
    )


TARGETS = {
    "loaders that differ": hub(vocabularies.SMOLLM2),
    "a clock and an open turn": hub(vocabularies.SMOLLM3),
    "text that is escaped": user_text("content | e").target,
}


@pytest.mark.parametrize("name", TARGETS)
def test_rows_get_the_verdicts_of_the_full_check(tmp_path, monkeypatch, name):
    """Each property is asked about each row by itself, with none of the reference's short cuts."""
    plain = [row(one, other) for one in TEXTS for other in TEXTS]
    longer = [row("U", one, other, "A") for one in TEXTS for other in TEXTS[:3]]
    path = written(tmp_path, [*longer, *plain, row("<|im_end|>", "A"), row("U", "A")])
    properties = [prop for prop in built_in() if not prop.once]
    subject, expected = TARGETS[name]().subject, defaultdict(set)
    subject.reference.stock = False
    for case in Incidents(path):
        rendering = subject.render(case)
        for prop in properties:
            for found in violations(prop, rendering):
                expected[prop.name, found.field, found.damage].add(case.row)
    monkeypatch.setattr(backend, "_COMPARED", 2)
    monkeypatch.setattr(backend, "_WORTH_COMPARING", 0)
    actual = defaultdict(set)
    for finding in checked(TARGETS[name](), path, properties, keep_text=True).findings:
        if finding.path != "rows":
            actual[finding.property, finding.field, finding.damage].update(finding.rows)
    assert expected and actual == expected


@pytest.mark.parametrize("template", ["Qwen-Qwen3-0.6B", "meta-llama-Llama-3.1-8B-Instruct"])
def test_the_properties_that_share_a_verdict_read_only_the_twin(template):
    subject, properties = target_of(load(str(template_path(template)))).subject, named(*OF_THE_TWIN)

    def verdicts(case):
        rendering = subject.render(case)
        found = [(p.name, v.field, v.damage, v.at) for p in properties for v in violations(p, rendering)]
        assert vars(rendering.canonical).keys().isdisjoint({"text", "ids", "alignment"})
        return found

    compared = 0
    for case in islice(gate_cases(subject, 0, 0, ()), 200):
        other = rewrite(case, lambda f: f' "{f.text}"\n&' if f.kind in MESSAGE_KINDS and f.text else f.text)
        pair = [subject.render(one) for one in (case, other)]
        usable = all(not r.refusal and isinstance(r.canonical.outcome, str) for r in pair)
        if usable and case.mode != "prefill" and len({r.canonical.twin.case.key for r in pair}) == 1:
            assert verdicts(case) == verdicts(other)
            compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    "source", [vocabularies.SMOLLM3, vocabularies.mistral_v3_folder], ids=["bytes", "pieces"]
)
def test_ids_from_the_text_are_those_of_transformers(monkeypatch, source):
    monkeypatch.setattr(backend, "_COMPARED", 1)
    template = None if isinstance(source, str) else "mistralai-Mistral-7B-Instruct-v0.3"
    subject, starts = hub(source, template)().subject, 0
    for text in TEXTS:
        case = rewrite(conversation("user assistant user"), lambda _, text=text: text)
        whole, earlier = subject.render(case), subject.render(case.replace(messages=case.messages[:1]))
        subject.reference.direct_ids(case, truncation=True, max_length=3)  # It leaves the backend set to cut.
        assert whole.ids == subject.reference.direct_ids(case)
        if whole.text.startswith(earlier.text):
            start = subject.reference.backend.ids_of_start(earlier.text, whole.text, whole.ids)
            assert start in (None, subject.reference.direct_ids(earlier.case))
            starts += start is not None
    assert starts


@pytest.mark.skipif(version("transformers").startswith("4."), reason="it loads tokenizer.json as it is")
def test_loaders_are_compared_on_the_whole_row(tmp_path):
    long = "Some words. " * 300
    rows = [row(long, "Fine."), row(long, "x  1"), row(f"{long}x  1", "Fine.")]
    result = checked(TARGETS["loaders that differ"](), written(tmp_path, rows), named("loaders_agree"))
    assert rows_of(result) == {"loaders_agree": [2, 3]}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("change", [None, "pre_tokenizer", "normalizer", "added_tokens", "merges"])
def test_a_file_stands_for_the_reference_only_if_every_step_is_the_same(tmp_path, change, indent):
    tokenizer = CHATML.bundle().tokenizer
    file = json.loads(tokenizer.backend_tokenizer.to_str())
    if change == "merges":
        file["model"]["merges"].pop()
    elif change == "added_tokens":
        file[change][1]["rstrip"] = True
    elif change:
        file[change] = {"type": "Lowercase" if change == "normalizer" else "Whitespace"}
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(file, indent=indent, ensure_ascii=False), encoding="utf-8")
    quick, encoder = backend.Backend(tokenizer), encoders_of({path.name: path})[path.name]
    assert quick.is_the_file(encoder, 1) == (not change and indent == 2)
    assert quick.is_the_file(encoder, 10**7) == (not change)


def test_a_template_is_parsed_once_and_analysed_alike(monkeypatch):
    variant = CHATML.edit("{%- generation -%}", "{# Not yet compiled. #}{%- generation -%}")
    expected = analysis.analyse.__wrapped__(variant.template)
    monkeypatch.setattr(analysis, "parse", lambda _: pytest.fail("It was parsed again."))
    assert variant.target(inferred=True).subject.analysis == expected


def test_workers_find_what_one_process_finds(tmp_path, monkeypatch):
    monkeypatch.setattr(given, "_ALONE", 20)
    rows = [row(f"SECRET {n}", "Fine.") for n in range(1, 201)]
    rows[9] = rows[76] = rows[77] = row("SECRET", "")
    rows[140] = rows[199] = row("SECRET zqrare", "Fine.")
    rows[4] = rows[150] = "SECRET"
    path, properties = written(tmp_path, rows), [prop for prop in built_in() if not prop.once]
    alone, shared = (checked(CENSORING.target(), path, properties, jobs=jobs) for jobs in (1, 3))
    assert rows_of(shared) == rows_of(alone)
    assert (rows_of(shared)["text_intact"], rows_of(shared)["answers_say_something"]) == (
        [141, 200],
        [10, 77, 78],
    )
    for key in ("cases", "problems", "notes", "transitions"):
        assert getattr(shared, key) == getattr(alone, key)
    counts = [{name: (t.checked, t.violated) for name, t in r.properties.items()} for r in (alone, shared)]
    assert counts[0] == counts[1] and counts[0]["messages_kept"] == (198, 0)
    assert "SECRET" not in shared.model_dump_json()


@pytest.mark.parametrize("error", [KeyError, BaseException])
def test_a_worker_that_crashes_quotes_no_row(tmp_path, monkeypatch, capfd, error):
    @invariant()
    def crashes(rendering, contract):
        if rendering.case.row == 3:
            raise error(rendering.text)

    monkeypatch.setattr(given, "_ALONE", 1)
    incidents = Incidents(written(tmp_path, [row("SECRET", "A")] * 4), jobs=2)
    said = []

    def failure(message):
        said.append(message)
        return given.TargetResult(source="", error=message)

    reported(incidents, lambda: examine(CHATML.target(), [crashes], incidents, print), failure)
    assert error.__name__ in said[0] and "SECRET" not in "".join([*said, *capfd.readouterr()])


def test_the_command_line_lists_rows_and_fails_for_an_unreadable_one(cli, tmp_path):
    turns = [{"from": "human", "value": "SECRET"}, {"from": "gpt", "value": "SECRET " * 99}]
    written(tmp_path, ["SECRET", row("U", "A"), {"conversations": turns}])
    source = CHATML.write(tmp_path / "model")
    assert cli("check", source, "--case", "rows.jsonl").status == 2
    ran = cli("check", source, "--case", "rows.jsonl", "--max-length", 50, "--json", "r.json")
    [target] = json.loads((tmp_path / "r.json").read_bytes())["targets"]
    [finding] = [f for f in target["findings"] if f["severity"] == "error"]
    assert (ran.status, finding["rows"], target["problems"][0]["rows"]) == (1, [3], [1])
    assert finding["reproduce"][-4:] == ["--case", "rows.jsonl", "--max-length", "50"]
    assert "row 3" in ran.out and "SECRET" not in ran.out + ran.err
