"""Run the serving properties alone, through the engine."""

from contextlib import closing
from functools import cache

import pytest

from chatfuzz.contracts.serving import AdapterTable
from chatfuzz.engine.run import run
from chatfuzz.engine.target import Target, target_of
from chatfuzz.loading.sources import load
from chatfuzz.properties.catalogue import by_topic
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.functions import FunctionAdapter, FunctionParser
from chatfuzz.serving.registry import open_adapter, open_parser
from tests import vocabularies
from tests.corpus import template_path

PROPERTIES = [prop for topic in ("adapter", "engines", "parsers") for prop in by_topic()[topic]]


@cache
def model(source, template=None):
    """A subject with an inferred contract. `template` names one of the corpus."""
    return target_of(load(str(source), template=template and str(template_path(template)))).subject


def thinking():
    """Tools and reasoning, on a tokenizer that normalises nothing."""
    return model(vocabularies.SMOLLM3, "Qwen-Qwen3-0.6B")


def instruct():
    """A BOS, SentencePiece, and roles that must alternate."""
    return model(vocabularies.mistral_v1_folder(), "mistralai-Mistral-7B-Instruct-v0.2")


def check(base, adapter=None, parser=None, table=None, regressions=(), **options):
    """`adapter` and `parser` are specs or functions; `table` is the family's `[adapter]`."""
    contract = base.contract.model_copy(update={"adapter": table and AdapterTable(**table)})
    subject = Subject(base.reference, contract, inferred=True)
    if adapter is not None:
        named = isinstance(adapter, str)
        subject.adapter = open_adapter(adapter, base.bundle) if named else FunctionAdapter("gateway", adapter)
    if parser is not None:
        named = isinstance(parser, str)
        subject.parser = open_parser(parser, base.bundle) if named else FunctionParser("reader", parser)
    with closing(subject):
        return run(Target("model", subject, regressions=list(regressions)), properties=PROPERTIES, **options)


def damages(result):
    return sorted({finding.damage for finding in result.findings})


def with_damage(result, damage):
    return [finding for finding in result.findings if finding.damage == damage]


class Found(Exception):
    pass


def first_error(base, adapter=None, **options):
    """The run at the default budget, as far as its first new error."""

    def stop(finding):
        if finding.severity == "error" and not finding.known:
            raise Found(finding)

    with pytest.raises(Found) as found:
        check(base, adapter, on_finding=stop, **options)
    return found.value.args[0]
