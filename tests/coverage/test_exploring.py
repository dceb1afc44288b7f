"""What a long run keeps, varies, tours and hands on."""

import json
import sys

import pytest

from chatfuzz.coverage.code import CodeTracer
from chatfuzz.coverage.keeper import Keeper
from chatfuzz.data.build import conversation
from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Exploration, Legs, News, Report, TargetResult
from chatfuzz.data.tour import legs_of
from chatfuzz.engine.target import Overrides
from chatfuzz.engine.varied import varied_cases
from chatfuzz.loading.casefile import parse_case
from chatfuzz.reports.exploration import advice, periods
from chatfuzz.reports.html import render_html
from chatfuzz.runs.check import Job, opened
from chatfuzz.runs.exploring import Explored, Gains, tour_of
from chatfuzz.runs.rounds import Fuzzer
from chatfuzz.storage.corpus import corpus_folder, import_corpora
from chatfuzz.storage.merging import merge_reports
from chatfuzz.strategies.tour import texts_of, vocabulary_size
from tests.plugin.support import DOUBLED, SOUND, Home

GATEWAY = """
from pathlib import Path
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(Path(__file__).parent / "families/alpha/model")

def clean(text):
{clean}

{keyword}def build(request):
    for message in request["messages"]:
        if message["role"] == "{role}" and isinstance(message.get("content"), str):
            message["content"] = clean(message["content"])
    options = request.pop("chat_template_kwargs", {{}})
    return tokenizer.apply_chat_template(request.pop("messages"), tokenize=False, **request, **options)
"""
NESTED = """
    if text.startswith("BEGIN"):
        if text.endswith("END"):
            if "\\n" in text and "MIDDLE" in text:
                return ""
    return text
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home", "alpha")


@pytest.fixture
def gateway(home, request):
    name = f"gateway_{abs(hash(request.node.name))}"

    def make(clean, role="user", keyword=""):
        (home.root / f"{name}.py").write_text(GATEWAY.format(clean=clean, role=role, keyword=keyword))
        return Job(home.project, None, home.family("alpha"), Overrides(adapter=f"{name}:build"))

    return make


def job_of(home):
    return Job(home.project, None, home.family("alpha"))


def test_the_tour_holds_every_code_point_and_every_entry(home):
    with opened(job_of(home)) as session:
        subject = session.target.subject
        legs = legs_of(vocabulary_size(subject))
        sent = {
            kind: "".join(text for leg in legs if leg.kind == kind for text in texts_of(subject, leg))
            for kind in ("point", "entry")
        }
        entries = [subject.reference.decode([n]) for n in subject.bundle.tokenizer.get_vocab().values()]
    assert sorted(map(ord, sent["point"])) == [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]
    assert sum(leg.size for leg in legs if leg.kind == "point") == len(sent["point"])
    assert entries and all(entry in sent["entry"] for entry in entries)


def test_the_tour_finds_one_lost_character_in_a_result(gateway):
    # The code point is in no constant, so only the tour can come upon it.
    job = gateway("    return text.replace(chr(sum(range(900))), '')", role="tool")
    with opened(job) as session:
        explored = Explored(job)
        explored.take(Gains(tour=tour_of(session.target.subject)), 0)
        legs = legs_of(explored.tour.vocabulary)
        [leg] = [n for n, (kind, span) in enumerate(legs) if kind == "point" and sum(range(900)) in span]
        step = Fuzzer(session, [], explored, None).round(1, float("inf"), [leg])
    [finding] = [f for f in step.result.findings if f.path == "adapter"]
    assert chr(sum(range(900))) in finding.case["messages"][-1]["content"]
    assert step.gains.legs == [leg]


@pytest.mark.parametrize("keyword", ["", "async "])
def test_varying_what_was_kept_climbs_through_nested_conditions(gateway, keyword):
    with opened(gateway(NESTED, keyword=keyword)) as session:
        subject = session.target.subject
        keeper = Keeper(subject.bundle, CodeTracer(subject.paths), {})

        def lost(case):
            reply = subject.adapter.serve(case)
            keeper.observe(subject.render(case))
            return reply.text is not None and reply.text.count("MIDDLE") < subject.prompt(case).count(
                "MIDDLE"
            )

        assert not lost(conversation("user"))
        cases = (case for seed in range(40) for case in varied_cases(subject, keeper.to_vary(), 150, seed))
        assert any(lost(parse_case(case.to_dict(), "a variation")) for case in cases)
    assert sys.gettrace() is None


def night(home, legs, cases=(), shard=0, shards=1):
    """A run that passes so many of the legs ahead of it, and keeps these cases."""
    job = job_of(home)
    explored = Explored(job, shard, shards)
    with opened(job) as session:
        holders = {("", n, 0): case for n, case in enumerate(cases)}
        explored.take(Gains(holders, tour=tour_of(session.target.subject)), 0)
    passed = explored.legs_ahead()[:legs]
    explored.take(Gains(legs=passed, tried=passed), 1)
    explored.save()
    return explored


def test_a_night_goes_on_where_the_shards_of_the_last_one_ended(tmp_path, home):
    one, two = conversation("user"), conversation("system user")
    for shard, case in enumerate((one, two)):
        night(Home(tmp_path / "shards" / str(shard), "alpha"), 3, [case], shard, 2)
    folders = [tmp_path / "shards" / str(shard) / ".chatfuzz" / "corpus" for shard in range(2)]
    assert home.chatfuzz("merge", *(f"--corpus={folder}" for folder in folders)).returncode == 0

    second = night(home, 2, [two])
    assert second.resumed == [one, two] and second.tour.passed == list(range(8))
    assert night(home, 10_000).resumed == [two]
    again = night(home, 1)
    assert (again.tour.passed, again.tour.completed) == ([0], 1)

    home.edit("alpha", SOUND, DOUBLED)
    changed = night(home, 2)
    assert (changed.tour.passed, changed.tour.completed) == ([0, 1], 0)
    import_corpora(home.project, folders)
    assert night(home, 0).tour.passed == [0, 1]


@pytest.mark.parametrize(("text", "cause"), [("{", "not valid JSON"), ('{"format": 99}', "newer format")])
def test_a_corpus_that_cannot_be_read_is_named_and_left_alone(home, text, cause):
    path = home.write(".chatfuzz/corpus/alpha.json", text)
    [note] = night(home, 1).notes
    assert cause in note and str(path) in note and path.read_text() == text
    with pytest.raises(StorageError, match=cause):
        import_corpora(home.project, [corpus_folder(home.project)])


def explored(seconds, passed, *news):
    tour = Legs(subject="s", vocabulary=0, passed=list(passed))
    news = [News(seconds=when, kind=kind, name=name) for when, kind, name in news]
    return Exploration(seconds=seconds, kept=1, resumed=0, code_branches=0, tour=tour, news=news)


def test_the_report_tells_when_to_stop():
    legs = range(len(legs_of(0)))
    first = explored(640, legs[::2], (3, "finding", "a"), (600, "branch", "b"))
    second = explored(600, legs[1::2], (50, "branch", "b"))
    assert "may well find more" in advice(first) and "not complete" in advice(second)

    shards = [Report(targets=[TargetResult(source="s", cases=1, exploration=e)]) for e in (first, second)]
    report = merge_reports(Report.model_validate_json(shard.model_dump_json()) for shard in shards)
    whole = report.targets[0].exploration
    assert [period[1:] for period in periods(whole)] == [(1, 0), (0, 0), (0, 1), (0, 0), (0, 0), (0, 0)]
    assert "unlikely to find much" in advice(whole) and advice(whole) in render_html(report)
    assert json.loads(whole.model_dump_json())["code_points"] == [1_112_064, 1_112_064]
