"""A collator as people write it: each answer is what its message adds to the prompt that asks for it."""

from contextlib import closing

from chatfuzz.contracts.schema import Training
from chatfuzz.engine.run import run
from chatfuzz.engine.target import Target
from chatfuzz.properties.catalogue import by_topic
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.functions import FunctionAdapter

PROPERTIES = [*by_topic()["adapter"], *by_topic()["labels"]]


def spans_of(base, request):
    """The IDs of a transcript, and where each of its answers starts and ends."""
    messages = request["messages"]

    def encode(count, asks):
        return base.bundle.tokenizer.apply_chat_template(
            messages[:count],
            tools=request.get("tools"),
            chat_template=base.bundle.templates["default"],
            add_generation_prompt=asks,
            return_dict=False,
            **request.get("chat_template_kwargs", {}),
        )

    answers = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    return encode(len(messages), False), [(len(encode(n, True)), len(encode(n + 1, False))) for n in answers]


def collator(base, spans=lambda spans: spans, finish=lambda example: example):
    def collate(request):
        ids, found = spans_of(base, request)
        trained = {place for start, end in spans(found) for place in range(start, end)}
        labels = [number if place in trained else -100 for place, number in enumerate(ids)]
        return finish({"input_ids": ids, "labels": labels, "attention_mask": [1] * len(ids)})

    return collate


def check(base, function, answers=None, **options):
    contract = base.contract.model_copy(update={"training": answers and Training(answers=answers)})
    subject = Subject(base.reference, contract, inferred=True, adapter=FunctionAdapter("collate", function))
    with closing(subject):
        return run(Target("model", subject), properties=PROPERTIES, **options)
