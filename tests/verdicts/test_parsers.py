"""One fault of a parser is one finding, and that excuses no other."""

import json

import pytest

from benchmarks.faults.sound_parser import parse
from chatfuzz.engine.run import run
from chatfuzz.serving.functions import FunctionParser
from chatfuzz.storage.regressions import Regression
from tests.variants import CHATML, named


def as_strings(*types):
    def parser(text):
        message = parse(text)
        for function in (call["function"] for call in message["tool_calls"]):
            given = function["arguments"]
            function["arguments"] = {k: json.dumps(v) if type(v) in types else v for k, v in given.items()}
        return message

    return parser


def findings(parser, known=()):
    target = CHATML.target()
    target.subject.parser = FunctionParser("mine", parser)
    target.regressions = [Regression.of(finding, "mine", "open", "Known.") for finding in known]
    result = run(target, properties=named("parser_round_trip"), examples=300, coverage=False)
    # No parser can tell the format's own markers in a text from real ones.
    return [finding for finding in result.failing() if "switch" not in finding.features]


@pytest.mark.parametrize(
    "parser",
    [
        as_strings(int, float, bool, list, dict, type(None)),
        lambda text: parse(text.replace("  ", " ")),
        lambda text: parse(text.encode("ascii", "ignore").decode()),
    ],
    ids=["values as strings", "spaces collapsed", "ASCII only"],
)
def test_one_fault_is_one_finding_and_stays_known(parser):
    known = findings(parser)
    assert len(known) == 1
    assert findings(parser, known) == []


def test_an_open_one_does_not_excuse_another_type_of_value():
    [new] = findings(as_strings(bool, float), findings(as_strings(bool)))
    assert new.features[-1] == "float"
