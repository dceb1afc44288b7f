"""`chatfuzz fuzz` and the nightly profile."""

import os
import re
import shutil
import signal
import zlib
from argparse import ArgumentTypeError

import pytest

from chatfuzz.cli.fuzz import shard
from chatfuzz.data.durations import duration
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, ROUND, round_cases
from chatfuzz.runs import fuzz
from chatfuzz.runs.check import Job, opened
from chatfuzz.runs.fuzz import Budget, Campaign
from chatfuzz.runs.rounds import VARIED
from chatfuzz.storage.findings import import_findings, save_finding
from tests.plugin.support import CHATFUZZ, MATRIX, PYTEST, SOUND, Home, having, started, wait_for
from tests.reports.samples import finding as sample_finding

# A costly property, which sees one case in four, and fails on one in six of the short ones.
RARE = '''
@invariant(every=4)
def rare(rendering, contract):
    """Depends on the whole case, so that it cannot be reduced to one that the matrix has."""
    checksum = zlib.crc32(rendering.case.key.encode("utf-8", "surrogatepass"))
    if checksum % 6 == 0 and len(rendering.case.key) < 500:
        yield Violation("prompt", f"kind_{checksum}", "A rare fault.")
'''

# The fault appears on request, and then its worker never finishes the round.
LATE = '''
ROOT = Path(__file__).parents[1]

@invariant()
def late(rendering, contract):
    """Fails once the test says so."""
    while list(ROOT.glob(".chatfuzz/findings/alpha/late-*.json")):
        time.sleep(0.1)
    if (ROOT / "now").exists():
        yield Violation("prompt", "late", "A late fault.")
'''

NIGHTLY = {
    "fuzz": [*CHATFUZZ, "fuzz", "--time=8h", "--jobs=1", "--json=report.json", "--html=report.html"],
    "pytest": [
        *PYTEST,
        *("properties/", "--chatfuzz-time=8h", "--chatfuzz-json=report.json", "--chatfuzz-html=report.html"),
    ],
}


def rounds(number):
    return DEFAULT_EXAMPLES + number * (ROUND + VARIED)


def campaign(home, budget, workers=1, names=("alpha",)):
    made = Campaign([Job(home.project, None, home.family(name)) for name in names], budget, workers)
    steps = []
    made.run(steps.append)
    return made.results(), steps


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("20m", 1200), ("8h", 28_800), ("1h30m", 5400), ("1.5H", 5400), ("0s", 0)],
)
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize(
    ("read", "text"),
    [(duration, text) for text in ("", "8", "-1h", "30m1h", "5ms", "infs")]
    + [(shard, text) for text in ("0/4", "5/4", "1", "1/0", "a/b")],
)
def test_what_is_no_duration_or_shard_is_refused(read, text):
    with pytest.raises(ArgumentTypeError):
        read(text)


def test_a_recorded_seed_finds_its_finding_again(home):
    home.extend(RARE)
    done = home.chatfuzz("fuzz", "--seed=100", f"--examples={rounds(3)}", "--jobs=2", "--json=report.json")
    assert done.returncode == 1
    later = [f for f in home.report()["alpha"]["findings"] if f["property"] == "rare" and f["seed"] > 100]
    assert later
    for finding in later[:1]:
        assert re.search(
            rf"^0:\d\d:\d\d alpha: error {finding['id']}, seed {finding['seed']}", done.stdout, re.M
        )
        shutil.rmtree(home.project.findings_dir)
        home.chatfuzz("fuzz", f"--seed={finding['seed']}", "--time=0s")
        assert home.saved("alpha")[finding["id"]]["case"] == finding["case"]


def test_shards_share_no_seed_and_their_findings_merge_by_id(tmp_path):
    seeds, homes = [], []
    for number in (1, 2):
        homes.append(home := Home(tmp_path / f"shard{number}", "alpha"))
        home.extend(RARE)
        home.chatfuzz("fuzz", "--seed=10", f"--shard={number}/2", f"--examples={rounds(2)}", "--jobs=1")
        seeds.append({finding["seed"] for finding in home.saved("alpha").values()})
    assert seeds == [{10, 12}, {11, 13}]

    morning = Home(tmp_path / "morning", "alpha")
    import_findings(morning.project, [home.project.findings_dir for home in homes])
    first, second = (set(home.saved("alpha")) for home in homes)
    assert first & second and first != second and set(morning.saved("alpha")) == first | second


def test_saved_findings_are_replayed_and_keep_their_seed(home):
    home.extend(RARE)
    (found,), _ = campaign(home, Budget(examples=rounds(2), seed=100))
    rare = {(f.id, f.seed) for f in found.findings if f.property == "rare" and f.seed > 100}
    (again,), _ = campaign(home, Budget(examples=0))
    assert rare and rare <= {(f.id, f.seed) for f in again.findings}

    (home.root / "properties" / "mine.py").unlink()
    (mended,), _ = campaign(home, Budget(examples=0))
    assert not mended.failed()
    assert all(any(id in note for note in mended.notes) for id, _ in rare)


def test_workers_share_a_family_without_repeating_or_losing_a_round(home):
    home.extend('''
        @invariant()
        def noted(rendering, contract):
            """Leaves a line for each case."""
            with open(Path(__file__).parents[1] / "cases.log", "a") as log:
                print(zlib.crc32(rendering.case.key.encode("utf-8", "surrogatepass")), file=log)
            return ()
    ''')
    _, steps = campaign(home, Budget(examples=rounds(4), seed=1), workers=2)
    seen = set((home.root / "cases.log").read_text().split())
    assert len(steps[1:]) == 3 and all(step.cases > ROUND for step in steps[1:])
    with opened(Job(home.project, None, home.family("alpha"))) as session:
        subject = session.target.subject
        for seed, expected in ((2, True), (3, True), (4, True), (5, False)):
            keys = {subject.render(case).canonical.case.key for case in round_cases(subject, seed)}
            sums = {str(zlib.crc32(key.encode("utf-8", "surrogatepass"))) for key in keys}
            assert (len(sums & seen) > len(sums) * 0.6) == expected


def test_known_findings_pass_a_long_run(home):
    home.extend('''
        @invariant()
        def always(rendering, contract):
            """Fails on every case."""
            yield Violation("user", "wrong", "A known fault.")
    ''')
    regression = home.promote_errors("alpha")
    (result,), _ = campaign(home, Budget(examples=rounds(2), seed=1))
    (known,) = [finding for finding in result.findings if finding.property == "always"]
    assert known.known and known.count == result.properties["always"].violated > rounds(2) // 2
    assert not result.failed() and regression.id not in home.saved("alpha")


def test_families_take_equal_turns_and_a_broken_one_gives_its_time_away(home, monkeypatch):
    names = ("alpha", "beta", "broken")
    home.add("beta")
    home.add("broken")
    home.edit("broken", SOUND, SOUND + "+ ) ")
    now, spent = [0.0], dict.fromkeys(names, 0.0)

    def turn(self, account, seconds):
        assert seconds <= fuzz.TURN_SECONDS
        now[0] += seconds + 1
        account.seconds += seconds + 1
        spent[account.job.name] += seconds + 1

    monkeypatch.setattr(fuzz, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(Campaign, "_turn", turn)
    results, _ = campaign(home, Budget(seconds=700), names=names)
    assert spent == {"alpha": pytest.approx(350, abs=2), "beta": pytest.approx(350, abs=2), "broken": 0}
    assert [result.failed() for result in results] == [False, False, True]


def test_the_time_limit_ends_a_run_and_a_source_that_is_missing_makes_it_incomplete(home):
    sources = ("families/alpha/model", "missing.jinja")
    done = home.chatfuzz("fuzz", *sources, "--family=alpha", "--time=12s", "--jobs=1", "--json=report.json")
    assert done.returncode == 2 and "\x1b" not in done.stdout
    assert re.search(r"^0:\d\d:\d\d of 0:00:12, fuzzing: ", done.stdout, re.MULTILINE)
    model, missing = home.report().values()
    assert model["cases"] >= rounds(1) and not model["error"] and "missing.jinja" in missing["error"]


def test_a_worker_that_dies_in_a_round_leaves_its_findings_and_its_seed(home):
    home.extend(LATE.replace("time.sleep(0.1)", "__import__('os')._exit(9)"))
    made = Campaign([Job(home.project, None, home.family("alpha"))], Budget(seed=50))
    made.run(lambda step: (home.root / "now").touch())
    (result,) = made.results()
    assert "status 9" in result.error and any("seed 51" in note for note in result.notes)
    assert [finding.seed for finding in result.findings if finding.property == "late"] == [51]


def test_what_another_run_saves_meanwhile_is_not_taken_for_this_ones(home):
    job = Job(home.project, None, home.family("alpha"))
    made = Campaign([job], Budget(examples=0))
    for id, command in (("own-00000000", job.command()), ("other-00000000", job.command("--adapter", "a:b"))):
        save_finding(home.project, "alpha", sample_finding(id, reproduce=[*command, "--case", "saved.json"]))
    assert [found.id for found in made.results()[0].findings] == ["own-00000000"]


def reach_the_late_fault(home, process):
    assert any(re.search(r" of 8:00:00, fuzzing: [\d,]+ cases, ", line) for line in process.stdout)
    (home.root / "now").touch()
    wait_for(lambda: any(id.startswith("late-") for id in home.saved("alpha")))
    return next(id for id in home.saved("alpha") if id.startswith("late-"))


@pytest.mark.parametrize(
    ("runner", "number", "status"),
    [("fuzz", signal.SIGINT, 1), ("fuzz", signal.SIGTERM, 1), ("pytest", signal.SIGINT, 2)],
)
def test_an_interrupt_reports_even_the_round_that_it_cuts(home, runner, number, status):
    home.extend(LATE)
    with started(NIGHTLY[runner], home.root) as process:
        id = reach_the_late_fault(home, process)
        os.killpg(process.pid, number)
        output = process.stdout.read()
        assert process.wait() == status
    assert f"\nerror {id}" in output and "Traceback" not in output
    assert id in {finding["id"] for finding in home.report()["alpha"]["findings"]}
    assert home.report()["alpha"]["cases"] >= rounds(1)
    assert id in (home.root / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("runner", NIGHTLY)
def test_a_kill_loses_no_finding_and_leaves_no_worker(home, runner):
    home.extend(LATE)
    with started(NIGHTLY[runner], home.root) as process:
        id = reach_the_late_fault(home, process)
        process.kill()
        process.communicate(timeout=120)  # The pipe stays open for as long as a worker lives.
    home.extend(LATE.replace("while list", "while not 'killed' and list"))
    done = home.chatfuzz("fuzz", "--examples=0")
    assert done.returncode == 1 and f"error {id}, seed {home.saved('alpha')[id]['seed']}" in done.stdout


def test_fuzz_takes_a_fresh_seed_in_ci(home):
    for name in ("a.json", "b.json"):
        assert home.chatfuzz("fuzz", "--examples=0", f"--json={name}", CI="true").returncode == 0
    assert home.report("a.json")["alpha"]["seed"] != home.report("b.json")["alpha"]["seed"]


@pytest.mark.parametrize(
    ("option", "random"),
    [("--chatfuzz-profile=nightly", True), ("--hypothesis-profile=nightly", True), ("-ra", False)],
)
def test_only_the_nightly_profile_is_random_in_ci(home, option, random):
    home.extend("""
        from hypothesis import given, settings, strategies

        @settings(max_examples=20)
        @given(strategies.binary(min_size=13, max_size=13))
        def test_draws(value):
            with open("draws.log", "a") as log:
                print(value.hex(), file=log)
    """)
    runs = []
    for _ in range(2):
        done = home.pytest("properties/", option, MATRIX, "--chatfuzz-json=report.json", CI="true")
        assert done.returncode == 0 and {"test_draws", "snapshots[alpha]"} <= having("PASSED", done)
        runs.append((home.report()["alpha"]["seed"], (home.root / "draws.log").read_text()))
        assert f"seed {runs[-1][0]}\n" in done.stdout
        (home.root / "draws.log").unlink()
    assert [first != second for first, second in zip(*runs, strict=True)] == [random, random]
