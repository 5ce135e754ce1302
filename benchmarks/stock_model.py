"""Make what a user has before vocabx: a model fine-tuned with peft and Trainer, and logs of its own answers."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import peft
import torch
import typer
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq, Trainer, TrainingArguments

from benchmarks.logs import read_log, write_chats
from vocabx.config.sections.training import Model
from vocabx.corpus.conversation import Conversation
from vocabx.distill.teacher import Teacher
from vocabx.model.load import best_device, has_fast_bfloat16, keep_freed_memory
from vocabx.serving.exchange import answer_limit
from vocabx.tokenizer.codec import Codec

BASE = Model().name


def fine_tune(base: str, conversations: Sequence[Conversation], folder: Path) -> None:
    keep_freed_memory()
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.save_pretrained(folder)
    pairs = Codec(folder).examples(conversations)
    records = [{"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer} for prompt, answer in pairs]
    torch.manual_seed(0)
    adapter = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    dtype = torch.bfloat16 if has_fast_bfloat16(best_device()) else torch.float32
    model = AutoModelForCausalLM.from_pretrained(base, dtype=dtype)
    model = peft.get_peft_model(model, adapter)
    with tempfile.TemporaryDirectory() as scratch:
        recipe = {"learning_rate": 1e-3, "per_device_train_batch_size": 4, "num_train_epochs": 1, "warmup_steps": 5}
        quiet = {"save_strategy": "no", "report_to": "none", "remove_unused_columns": False}
        machine = {"bf16": has_fast_bfloat16(best_device()), "use_cpu": not torch.cuda.is_available()}
        arguments = TrainingArguments(scratch, **recipe, **quiet, **machine)
        Trainer(model, arguments, DataCollatorForSeq2Seq(tokenizer, pad_to_multiple_of=8), records).train()
    model.merge_and_unload().to(torch.bfloat16).save_pretrained(folder)


def write_traffic(model: Path, requests: Sequence[Conversation], log: Path, answered: bool) -> None:
    if answered:
        completions = Teacher(model).answer(requests, answer_limit(Codec(model), requests))
        requests = [completion.conversation for completion in completions]
    else:
        requests = [request._replace(answer="") for request in requests]
    write_chats(log, requests)


def main(
    corpus: Path,
    out: Path,
    base: str = BASE,
    labelled: int = 480,
    requests: int = 2400,
    test: bool = True,
    answered: bool = True,
) -> None:
    """CORPUS has train.jsonl.gz and test.jsonl.gz. The traffic is requests that the model was not tuned on."""
    conversations, model, logs = list(read_log(corpus / "train.jsonl.gz")), out / "model", out / "logs"
    fine_tune(base, conversations[:labelled], model)
    write_traffic(model, conversations[labelled : labelled + requests], logs / "train.jsonl", answered)
    if test:
        write_traffic(model, list(read_log(corpus / "test.jsonl.gz")), logs / "test.jsonl", answered)


if __name__ == "__main__":
    typer.run(main)
