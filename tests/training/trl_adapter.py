"""An adapter over `SFTTrainer`'s own preparation and collator, with a tiny random model."""

from datasets import Dataset, disable_progress_bars
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from trl import SFTConfig, SFTTrainer

disable_progress_bars()


def adapter(model, output_dir, *, completion=False, **settings):
    """`settings` are those of `SFTConfig`. With `completion`, rows are split into prompt and completion."""

    def rows(request):
        row = {key: request[key] for key in ("messages", "tools", "chat_template_kwargs") if key in request}
        if completion:
            *row["prompt"], answer = row.pop("messages")
            row["completion"] = [answer]
        # A data set on the fly is not fingerprinted, which would hash the tokenizer for each request.
        return Dataset.from_list([row], on_mixed_types="use_json").to_iterable_dataset()

    tokenizer = AutoTokenizer.from_pretrained(model)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    hello = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=len(tokenizer), **sizes)),
        SFTConfig(output_dir, use_cpu=True, max_steps=1, bf16=False, **{"max_length": None} | settings),
        train_dataset=rows({"messages": hello}),
        processing_class=tokenizer,
    )

    def collate(request):
        prepared = trainer._prepare_dataset(rows(request), tokenizer, trainer.args, False, None, "train")
        return trainer.data_collator(list(prepared))

    return collate
