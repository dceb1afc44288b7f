"""What the server clients send, and how they bear a server that misbehaves."""

import base64
import json
import socket
import traceback
from contextlib import closing

import pytest

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.case import Case
from chatfuzz.data.errors import ServingError
from chatfuzz.loading.bundle import Bundle
from chatfuzz.serving.clients import http
from chatfuzz.serving.registry import open_adapter, open_parser
from chatfuzz.serving.specs import public_spec
from tests.serving.mock_server import HANG_UP, serving

BUNDLE = Bundle("bare", {"default": "{{ messages }}"})
CASE = Case([{"role": "user", "content": "Сәлем"}])
GOOD = 200, {"token_ids": [1, 2, 3]}
KEY = "sk-very/secret"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(http, "FIRST_PAUSE", 0)
    monkeypatch.delenv("CHATFUZZ_API_KEY", raising=False)


def serve(url, case=CASE, kind="vllm", **settings):
    with closing(open_adapter(f"{kind}:{url}", BUNDLE, settings=Connection(**settings))) as adapter:
        return adapter.serve(case)


def scripted(*outcomes):
    remaining = iter(outcomes)
    return serving(lambda request: next(remaining))


def failure(url, **settings):
    with pytest.raises(ServingError) as caught:
        serve(url, **settings)
    return "".join(traceback.format_exception(caught.value))


def test_requests_have_the_openai_wire_form():
    call = {"name": "f", "arguments": {"x": 1.0, "city": "Алматы"}}
    messages = [
        *CASE.messages,
        {"role": "assistant", "content": None, "thinking": "hm", "tool_calls": [call]},
    ]
    with scripted(GOOD) as mock:
        reply = serve(
            mock.url + "/v1/?model=tiny", Case(messages, [{"name": "f"}], add_generation_prompt=False)
        )
    [request] = mock.requests
    assert reply.ids == [1, 2, 3]
    assert request.path == "/v1/chat/completions/render"
    assert (request.body["model"], request.body["add_generation_prompt"]) == ("tiny", False)
    assert request.body["tools"] == [{"type": "function", "function": {"name": "f"}}]
    assert request.body["messages"][1] == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "hm",
        "tool_calls": [
            {"type": "function", "function": {"name": "f", "arguments": '{"x": 1.0, "city": "Алматы"}'}}
        ],
    }


@pytest.mark.parametrize("kind", ["vllm", "llamacpp", "ollama"])
def test_media_are_never_sent_because_a_server_would_fetch_them(kind):
    with scripted() as mock:
        image = {"type": "image_url", "image_url": {"url": mock.url + "/cat.png"}}
        reply = serve(mock.url, Case([{"role": "user", "content": [image]}]), kind)
    assert reply.refusal and not mock.requests


def test_one_connection_serves_every_request():
    with serving(lambda _: GOOD) as mock, closing(open_adapter(f"vllm:{mock.url}", BUNDLE)) as adapter:
        for _ in range(5):
            adapter.serve(CASE)
    assert len(mock.requests) == 5
    assert len({request.port for request in mock.requests}) == 1


@pytest.mark.parametrize(
    "trouble", [HANG_UP, (503, "loading"), (429, "", {"Retry-After": "0"}), (500, "oops")]
)
def test_passing_trouble_is_retried(trouble):
    with scripted(trouble, GOOD) as mock:
        assert serve(mock.url).ids == [1, 2, 3]


@pytest.mark.parametrize(("trouble", "words"), [(HANG_UP, "disconnected"), ((503, "loading"), "loading")])
def test_retries_are_bounded(trouble, words):
    with serving(lambda _: trouble) as mock:
        assert words in failure(mock.url, retries=3)
    assert len(mock.requests) == 4


def test_a_stalled_server_times_out():
    with serving(lambda _: None) as mock:
        assert "no answer within 0.05 s" in failure(mock.url, timeout=0.05, retries=1)


def test_a_dead_server_is_an_error_and_no_refusal():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        assert "Check that the server is running" in failure(f"http://127.0.0.1:{held.getsockname()[1]}")


def test_a_server_that_fails_on_everything_is_broken():
    with serving(lambda _: (500, "out of memory")) as mock:
        assert "fails on the plainest request" in failure(mock.url)


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_that_fails_on_one_case_refuses_it(status):
    def answer(request):
        refused = request.body["messages"] == CASE.messages
        return (status, {"error": {"message": "roles must alternate"}}) if refused else GOOD

    with serving(answer) as mock:
        assert serve(mock.url).refusal == f"HTTP {status}: roles must alternate"


@pytest.mark.parametrize(
    "answer", [(404, "Not Found"), (200, "<html>"), (200, {"choices": []}), (200, {"token_ids": ["a"]})]
)
def test_another_kind_of_server_is_an_error(answer):
    with serving(lambda _: answer) as mock:
        assert "Check the address, the kind" in failure(mock.url)


def test_redirects_are_not_followed():
    with scripted() as other, scripted((307, "", {"Location": other.url})) as mock:
        assert "Redirects are not followed" in failure(mock.url)
    assert not other.requests


def test_proxies_from_the_environment_are_not_used(monkeypatch):
    with scripted() as proxy, scripted(GOOD) as mock:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert serve(mock.url).ids
    assert not proxy.requests


def test_only_the_named_key_is_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "other")
    monkeypatch.setenv("MINE", KEY + "\n")
    with scripted(GOOD, GOOD) as mock:
        serve(mock.url)
        serve(mock.url, key_env="MINE")
    assert [request.headers.get("Authorization") for request in mock.requests] == [None, f"Bearer {KEY}"]


@pytest.mark.parametrize("status", [200, 400, 401, 404, 500, 503])
@pytest.mark.parametrize("in_url", [False, True])
def test_a_secret_that_the_server_echoes_is_not_repeated(monkeypatch, status, in_url):
    monkeypatch.setenv("CHATFUZZ_API_KEY", KEY)
    with serving(lambda request: (status, {"error": f"bad {request.headers['Authorization']}"})) as mock:
        url = mock.url.replace("//", "//me:secret@") if in_url else mock.url
        said = serve(url).refusal if status == 400 else failure(url)
    token = base64.b64encode(b"me:secret").decode()
    assert mock.requests[0].headers["Authorization"] == (f"Basic {token}" if in_url else f"Bearer {KEY}")
    assert "secret" not in said and token not in said


def test_a_key_that_cannot_be_sent_is_not_repeated(monkeypatch):
    monkeypatch.setenv("CHATFUZZ_API_KEY", "secret\nsecret")
    with scripted() as mock:
        said = failure(mock.url)
    assert "$CHATFUZZ_API_KEY" in said and "secret" not in said


@pytest.mark.parametrize("opener", [open_adapter, open_parser])
@pytest.mark.parametrize(
    "spec",
    [
        "vlm:http://me:secret@127.0.0.1:1",
        "http://me:secret@127.0.0.1:1",
        "vllm:me:secret@127.0.0.1:1",
        "vlm:me:secret@127.0.0.1:1",
        "vllm:http://me:sec/ret-secret@127.0.0.1:1",
        "vllm:http://127.0.0.1:1?api_key=secret",
    ],
)
def test_a_malformed_spec_is_refused_without_its_secret(opener, spec):
    with pytest.raises(ServingError) as caught:
        opener(spec, BUNDLE)
    assert "secret" not in str(caught.value) + public_spec(spec)


def test_a_label_is_the_spec_without_credentials():
    spec = "ollama:http://me:secret@127.0.0.1:1?model=tiny"
    with closing(open_adapter(spec, BUNDLE)) as adapter:
        assert adapter.label == public_spec(spec) == "ollama:http://127.0.0.1:1?model=tiny"


def test_ollama_asks_which_of_several_models_is_meant():
    with scripted((200, {"models": [{"name": "a"}, {"name": "b"}]})) as mock:
        assert "?model=NAME" in failure(mock.url, kind="ollama")


def test_a_context_limit_is_told_from_a_refusal():
    with scripted(
        (400, json.dumps({"error": "This model's maximum context length is 8 tokens."})), GOOD
    ) as mock:
        assert serve(mock.url).too_long
