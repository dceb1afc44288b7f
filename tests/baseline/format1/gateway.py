"""A gateway that trims what users write."""

from pathlib import Path

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

TEMPLATE = Path(__file__).with_name("model.jinja").read_text("utf-8")
TOKENIZER = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))


def build(request):
    messages, options = request.pop("messages"), request.pop("chat_template_kwargs", {})
    for message in messages:
        if message["role"] == "user" and isinstance(message.get("content"), str):
            message["content"] = message["content"].strip()
    return TOKENIZER.apply_chat_template(
        messages, chat_template=TEMPLATE, tokenize=False, **request, **options
    )
