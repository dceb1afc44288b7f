"""Sending cases ahead changes neither what is sent nor what is found."""

from contextlib import closing

import pytest

from chatfuzz.data.errors import ServingError
from chatfuzz.engine.run import Run
from chatfuzz.engine.stream import fixed_cases
from chatfuzz.engine.target import Target
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.prefetch import prefetched
from chatfuzz.serving.registry import open_adapter
from tests.serving.gateways import Gateway, drops_system
from tests.serving.mock_server import serving
from tests.serving.runs import PROPERTIES, instruct


def outcome(stream, lifetime=10**6):
    base = instruct()
    build = drops_system(Gateway(base.bundle))

    def render(request):
        if len(mock.requests) > lifetime:
            return 404, "gone"
        try:
            return 200, {"token_ids": build(request.body)}
        except Exception as error:
            return 400, {"error": str(error)}

    with serving(render) as mock:
        subject = Subject(
            base.reference, base.contract, adapter=open_adapter(f"vllm:{mock.url}", base.bundle)
        )
        with closing(subject):
            session = Run(Target("model", subject), PROPERTIES)
            for case in stream(fixed_cases(subject), subject):
                session.feed(case)
    return session.result(), len(mock.requests)


def test_the_result_and_the_number_of_requests_are_the_same():
    result, requests = outcome(prefetched)
    assert result.findings
    assert (result, requests) == outcome(lambda cases, subject: cases)


def test_a_server_that_goes_away_still_ends_the_run():
    with pytest.raises(ServingError, match="gone"):
        outcome(prefetched, lifetime=50)
