"""Records a second in full fine-tuning, against transformers' Trainer: same model, records, precision and batch size.

Both have 32-bit weights, fused AdamW, gradient clipping and loss on answers only. They take turns.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from benchmarks.logs import read_log
from vocabx.config.sections.training import Finetune, Model
from vocabx.model.load import has_fast_bfloat16, load_model
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.codec import Codec
from vocabx.training.finetune import train
from vocabx.training.packing import Example

WARM_UP_STEPS = 3


def ours(folder: Path, examples: Sequence[Example], batch_size: int) -> list[float]:
    """The time at the end of each step."""
    return [time.perf_counter() for _ in train(load_model(folder), examples, [], Finetune(batch_size=batch_size))]


def theirs(folder: Path, examples: Sequence[Example], batch_size: int) -> list[float]:
    times = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_arguments: Any, **_options: Any) -> None:
            times.append(time.perf_counter())

    records = [
        {"input_ids": [*example.prompt, *example.answer], "labels": [*[-100] * len(example.prompt), *example.answer]}
        for example in examples
    ]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            scratch,
            per_device_train_batch_size=batch_size,
            num_train_epochs=1,
            bf16=has_fast_bfloat16(device),
            use_cpu=device.type == "cpu",
            optim="adamw_torch_fused",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        collator = DataCollatorForSeq2Seq(AutoTokenizer.from_pretrained(folder))
        Trainer(model, arguments, collator, records, callbacks=[Clock()]).train()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, metavar="FILE")
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--steps", type=int, default=10, help="timed in each of two turns")
    options = parser.parse_args()
    folder = weights_folder(options.model)
    conversations = list(islice(read_log(options.log), options.batch_size * (options.steps + WARM_UP_STEPS)))
    examples = [Example(*pair) for pair in Codec(folder).examples(conversations)]
    seconds: dict[str, list[float]] = {"ours": [], "theirs": []}
    for run in (ours, theirs, theirs, ours):
        seconds[run.__name__].extend(np.diff(run(folder, examples, options.batch_size)[WARM_UP_STEPS - 1 :]))
    speed, rival = (options.batch_size / np.mean(steps) for steps in seconds.values())
    print(f"Records a second: vocabx {speed:.2f}, Trainer {rival:.2f}: {speed / rival:.2f} times as many")


if __name__ == "__main__":
    main()
