"""Each form of a row gives the same case, and a row that cannot be read stops no other."""

import json

import pytest

from chatfuzz.data.build import message
from chatfuzz.data.case import Case
from chatfuzz.data.errors import CaseError
from chatfuzz.loading import documents
from chatfuzz.loading.casefile import ENDS_IN_ANSWER, ENDS_IN_PROMPT, PLAIN_TEXT, read_cases
from chatfuzz.runs.incidents import Incidents
from tests.loading.support import write

SYSTEM, USER, ANSWER = message("system", "S"), message("user", "SECRET сұрақ"), message("assistant", "A")
TURNS = [{"from": "human", "value": USER["content"]}, {"from": "gpt", "value": "A"}]
ROW = {"messages": [USER, ANSWER]}
LINE = json.dumps(ROW)
TRANSCRIPT = Case([SYSTEM, USER, ANSWER], add_generation_prompt=False)


def read(tmp_path, content):
    incidents = Incidents(tmp_path / write(tmp_path / "rows", content))
    return list(incidents), incidents.reading


@pytest.mark.parametrize(
    ("row", "doubts"),
    [
        ({"messages": [SYSTEM, USER, ANSWER]}, [ENDS_IN_ANSWER]),
        ({"messages": json.dumps([SYSTEM, USER, ANSWER]), "tools": ""}, [ENDS_IN_ANSWER]),
        ({"messages": [SYSTEM, USER, ANSWER], "add_generation_prompt": False}, []),
        ({"prompt": [SYSTEM, USER], "completion": [ANSWER]}, []),
        ({"system": "S", "prompt": USER["content"], "completion": "A"}, [PLAIN_TEXT]),
        ({"id": 1, "conversations": [{"from": "system", "value": "S"}, *TURNS]}, []),
        ({"conversations": TURNS, "system": "S"}, []),
        ({"conversation": [SYSTEM, USER, ANSWER], "system": "S"}, []),
    ],
)
def test_each_form_is_a_finished_transcript(tmp_path, row, doubts):
    cases, reading = read(tmp_path, [row, row])
    assert (cases, [case.row for case in cases], list(reading.doubts)) == ([TRANSCRIPT] * 2, [1, 2], doubts)


def test_sharegpt_calls_and_results(tmp_path):
    function, tool = {"name": "f", "arguments": {"k": 1}}, {"name": "f", "parameters": {}}
    turns = [{"from": "function_call", "value": json.dumps(function)}, {"from": "observation", "value": "R"}]
    [case], _ = read(tmp_path, {"conversations": [TURNS[0], *turns], "tools": json.dumps([tool])})
    call = message("assistant", "", tool_calls=[{"type": "function", "function": function}])
    assert case == Case([USER, call, message("tool", "R")], [tool], add_generation_prompt=False)


def test_a_row_that_ends_in_a_question_is_read_as_most_rows_are(tmp_path):
    asking, stated = {"messages": [USER]}, ROW | {"add_generation_prompt": True}
    cases, reading = read(tmp_path, [ROW, asking, ROW, stated])
    assert [case.mode for case in cases] == ["closed", "closed", "closed", "answer"]
    assert reading.doubts == {ENDS_IN_ANSWER: 2, ENDS_IN_PROMPT: 1}
    cases, _ = read(tmp_path, [ROW, asking, {"prompt": [USER]}])
    assert [case.mode for case in cases] == ["closed", "answer", "answer"]


def test_a_preference_pair_is_not_taken_for_its_prompt(tmp_path):
    with pytest.raises(CaseError, match="preference pair"):
        read(tmp_path, {"prompt": [USER], "chosen": [ANSWER], "rejected": [ANSWER]})


BROKEN = [
    LINE[:-2],
    LINE[:14],
    LINE[:50],
    "SECRET",
    '"SECRET"',
    '{"messages": 3}',
    LINE.replace("A", "\udce9"),
]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("broken", BROKEN, ids=range(len(BROKEN)))
def test_a_broken_line_is_one_row(tmp_path, broken, place):
    lines = [broken if n == place else LINE for n in range(3)]
    cases, reading = read(tmp_path, "\r\n\r\n".join([*lines, ""]).encode("utf-8", "surrogateescape"))
    assert sorted([place + 1, *(case.row for case in cases)]) == [1, 2, 3]
    [problem] = reading.problems()
    assert problem.rows == [place + 1] and f"line {2 * place + 1}" in problem.message
    assert "SECRET" not in problem.message


@pytest.mark.parametrize("place", range(3))
def test_a_broken_member_of_a_list_is_one_row(tmp_path, place):
    rows = [{"n": n, **ROW} for n in range(3)]
    cases, reading = read(tmp_path, json.dumps(rows, indent=2).replace(f'"n": {place}', '"n": SECRET'))
    assert (reading.unreadable, len(cases)) == ([place + 1], 2)


@pytest.mark.parametrize("end", [-1, -20])
def test_a_list_that_is_cut_short_fails(tmp_path, end):
    _, reading = read(tmp_path, json.dumps([ROW] * 3)[:end])
    assert len(reading.problems()) == 1 and reading.unreadable[0] >= 3


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_is_read_a_member_at_a_time(tmp_path, monkeypatch, indent):
    monkeypatch.setattr(documents, "_CHUNK", 16)
    monkeypatch.setattr(documents, "MAX_DOCUMENT_CHARACTERS", 1000)
    rows = [{"messages": [message("user", "ә" * n)], "x": [True, -1.5e3]} for n in range(100)]
    cases, reading = read(tmp_path, json.dumps(rows, indent=indent))
    assert ([case.messages for case in cases], reading.unreadable) == ([row["messages"] for row in rows], [])


def test_many_broken_rows_are_all_listed_in_few_messages(tmp_path):
    _, reading = read(tmp_path, "\n".join([LINE, *["{"] * 500]))
    problems = reading.problems()
    assert len(problems) == 11 and [n for problem in problems for n in problem.rows] == list(range(2, 502))


def test_parquet_gives_the_same_cases_as_json(tmp_path):
    pyarrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    calls = [[{"type": "function", "function": {"name": "f", "arguments": {key: 1}}}] for key in "ab"]
    rows = [ROW, *({"messages": [USER, ANSWER | {"tool_calls": each}]} for each in calls)]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "data", row_group_size=2)
    assert list(read_cases(tmp_path / "data")) == read(tmp_path, rows)[0]
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:-30])
    with pytest.raises(CaseError, match="is damaged"):
        Incidents(tmp_path / "data")
