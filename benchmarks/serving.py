"""The serving path's figures: noise over a long run, and the request rate beside a bare client loop.

Run it with `make bench-serving`, which installs vLLM.
"""

import time
from contextlib import closing

import httpx

from chatfuzz.engine.run import run
from chatfuzz.engine.target import Overrides, open_target
from chatfuzz.serving.clients.vllm import RENDER
from tests import vocabularies
from tests.corpus import template_path
from tests.servers import launch
from tests.serving.gateways import Gateway
from tests.serving.runs import PROPERTIES, check, thinking

LONG_RUN = 20_000
RATE_RUN = 2_000


def faithful_adapter():
    subject = thinking()
    result = check(subject, Gateway(subject.bundle).ids, examples=LONG_RUN)
    compared = result.properties["adapter_equals_reference"].checked
    print(f"Faithful adapter: {len(result.findings)} findings; {result.cases} cases, {compared} accepted")


def request_rate(spec, name, properties):
    """A run, reductions included; then the same requests from a loop that does nothing else."""
    template = str(template_path("Qwen-Qwen3-0.6B"))
    target = open_target(vocabularies.SMOLLM3, overrides=Overrides(template=template, adapter=spec))
    server, bodies = target.subject.adapter.server, []
    ask = server.ask

    def recorded(path, body, read):
        bodies.append(body)
        return ask(path, body, read)

    server.ask = recorded
    with closing(target.subject):
        start = time.perf_counter()
        result = run(target, examples=RATE_RUN, properties=properties)
        suite = time.perf_counter() - start
    with httpx.Client(base_url=spec.removeprefix("vllm:"), trust_env=False) as client:
        start = time.perf_counter()
        for body in bodies:
            client.post(RENDER, json=body).json()
        bare = time.perf_counter() - start
    rates = f"{len(bodies) / suite:.0f} a second, a bare loop {len(bodies) / bare:.0f}"
    print(f"vLLM, {name}: {result.cases} cases, {len(bodies)} requests; {rates}; ratio {bare / suite:.2f}")


if __name__ == "__main__":
    with launch.vllm(thinking().bundle) as address:
        request_rate(address, "the serving properties", PROPERTIES)
        request_rate(address, "every property", None)
    faithful_adapter()
