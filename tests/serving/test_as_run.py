"""Servers as they are run: away for a while, without some routes, or of another version."""

import sys
import time
from contextlib import closing
from email.utils import formatdate
from itertools import count
from types import SimpleNamespace

import pytest

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.build import conversation
from chatfuzz.data.errors import ServingError
from chatfuzz.engine.target import Overrides
from chatfuzz.runs.check import Job
from chatfuzz.runs.fuzz import Budget, Campaign
from chatfuzz.serving.clients import http
from chatfuzz.serving.registry import notes_on, open_adapter, open_parser
from chatfuzz.storage.project import Project
from tests.serving.mock_server import HANG_UP, serving
from tests.serving.runs import check, instruct
from tests.serving.test_clients import BUNDLE, CASE, GOOD, scripted, serve


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=slept.append))
    return slept


def test_by_default_an_outage_of_some_seconds_is_borne(pauses):
    with (
        scripted(GOOD, *[HANG_UP] * 5, GOOD) as mock,
        closing(open_adapter(f"vllm:{mock.url}", BUNDLE)) as one,
    ):
        assert one.serve(CASE) == one.serve(CASE)
    assert pauses == [0.25, 0.5, 1, 2, 4]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(pauses, as_date):
    asked = formatdate(time.time() + 90, usegmt=True) if as_date else "90"
    with scripted((429, "", {"Retry-After": asked}), GOOD) as mock:
        assert serve(mock.url).ids
    assert pauses == [pytest.approx(90, abs=20)]


def test_a_long_run_waits_for_its_server_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE", 0)
    template, number = tmp_path / "plain.jinja", count()
    template.write_text("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}")

    def answer(request):
        if 30 < next(number) < 130:
            return 503, "restarting"
        if request.body is None:
            return 200, {}
        return 200, {
            "prompt": "".join(f"<|{m['role']}|>{m['content']}<|end|>" for m in request.body["messages"])
        }

    with serving(answer) as mock:
        job = Job(Project(tmp_path), str(template), None, Overrides(adapter=f"llamacpp:{mock.url}"))
        campaign = Campaign([job], Budget(600, examples=0))
        campaign.run()
    [result] = campaign.results()
    assert result.error is None and len(mock.requests) > 130
    assert not [finding for finding in result.findings if "restarting" in finding.message]


def ordinary_vllm(version, refusal=(404, "Not Found")):
    routes = {"/version": (200, {"version": version}), "/tokenize": (200, {"tokens": [7]})}
    return serving(lambda request: routes.get(request.path, refusal))


@pytest.mark.parametrize("refusal", [(404, "Not Found"), (403, "Scale-out endpoints are disabled.")])
def test_without_a_render_route_vllm_is_asked_to_tokenize(refusal):
    case = conversation("user think+assistant user")
    with ordinary_vllm("0.36.0", refusal) as mock, closing(open_adapter(f"vllm:{mock.url}", BUNDLE)) as one:
        assert [one.serve(case).ids for _ in range(2)] == [[7], [7]]
        assert one.equivalent(case.replace(documents=[{"text": "B"}])) is None
    assert mock.requests[-1].body["messages"][1]["reasoning"] == "T1"
    assert sum(request.path.endswith("render") for request in mock.requests) == 1
    assert "unchecked" in notes_on(one)[0]


def test_an_unsupported_server_is_an_error_and_no_finding():
    with ordinary_vllm("0.8.5") as mock, pytest.raises(ServingError, match=r"vLLM 0\.8\..*upgrade"):
        serve(mock.url)
    with ordinary_vllm("0.20.1") as mock, pytest.raises(ServingError, match="its parsers, upgrade"):
        check(instruct(), parser=f"vllm:{mock.url}", examples=0)
    with scripted((200, {"build_info": "b4700-abc"})) as mock, pytest.raises(ServingError, match="b4700"):
        serve(mock.url, kind="llamacpp")


def test_an_sglang_that_lacks_a_method_is_an_error(monkeypatch):
    old = type("FunctionCallParser", (), {"has_tool_call": None, "parse_non_stream": None})
    module = SimpleNamespace(FunctionCallParser=old, ReasoningParser=old)
    for name in (
        "function_call.function_call_parser",
        "parser.reasoning_parser",
        "entrypoints.openai.protocol",
    ):
        monkeypatch.setitem(sys.modules, f"sglang.srt.{name}", module)
    with pytest.raises(ServingError, match="has no parse_stream_segments"):
        open_parser("sglang:qwen", BUNDLE)


def test_ollama_is_given_time_to_load_its_model():
    def slow(request):
        time.sleep(0.6)
        return 200, {"_debug_info": {"rendered_template": "prompt"}}

    settings = Connection(timeout=0.2, retries=0, model="m")
    with serving(slow) as mock, closing(open_adapter(f"ollama:{mock.url}", BUNDLE, settings=settings)) as one:
        assert one.serve(CASE).text == "prompt"
        with pytest.raises(ServingError, match="no answer within"):
            one.serve(CASE)
