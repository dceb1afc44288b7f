"""transformers' own `parse_response`, with the tokenizer's `response_template` or one from a file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from chatfuzz.data.case import Json
from chatfuzz.data.errors import ServingError
from chatfuzz.data.serving import Output, Parsed, Parser
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.files import read_json
from chatfuzz.loading.internals import response_parsing
from chatfuzz.serving.messages import describe, parsed_from, pieces
from chatfuzz.serving.registry import parser
from chatfuzz.serving.specs import Spec


class TransformersParser(Parser):
    def __init__(self, label: str, file: Path | None, bundle: Bundle) -> None:
        self._start, load_response_template = response_parsing()
        self.label = label
        template: Json = read_json(file) if file else getattr(bundle.tokenizer, "response_template", None)
        if template is None:
            raise ServingError(
                f"{bundle.source} has no response_template. Give one in a file: transformers:FILE.json"
            )
        try:
            self._template = load_response_template(template)
        except ValueError as error:
            raise ServingError(f"{file or bundle.source} is no valid response template: {error}") from None

    def parse(self, output: Output) -> Parsed:
        return self.stream(output, ())

    def stream(self, output: Output, cuts: Sequence[float]) -> Parsed:
        try:
            parser = self._start(self._template, prefix=output.prompt, tools=output.request.tools)
            # `generate` returns the token that stopped it, and response templates expect to see it.
            for piece in pieces(output.text + output.stop, cuts):
                parser.feed(piece)
            return parsed_from(parser.finalize()[0])
        except Exception as error:
            return Parsed(error=describe(error))


@parser("transformers[:FILE]")
def _parser(spec: Spec) -> TransformersParser:
    return TransformersParser(spec.text, spec.file if spec.rest else None, spec.bundle)
