"""Peak memory of LoRA steps with new token rows, on a model of Qwen3-4B's shape with arbitrary weights."""

import argparse
import resource

import torch
from transformers import AutoModelForCausalLM, Qwen3Config

from benchmarks.gpu.workload import QWEN3_4B
from vocabx.config.sections.training import Finetune
from vocabx.training.finetune import train
from vocabx.training.packing import Example

NEW_TOKEN_IDS = range(2000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=1024, help="of a record, half of them its answer")
    parser.add_argument("--steps", type=int, default=2, help="the second one holds the optimizer's state too")
    options = parser.parse_args()
    on_gpu = torch.cuda.is_available()
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(Qwen3Config(**QWEN3_4B), dtype=torch.bfloat16)
    model.to_empty(device="cuda" if on_gpu else "cpu").tie_weights()
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.fill_(0.001)

    token_ids = list(range(options.tokens // 2))
    examples = [Example(token_ids, token_ids)] * options.steps
    config = Finetune(mode="lora", checkpointing=True, batch_size=1)
    list(train(model, examples, NEW_TOKEN_IDS, config))  # a generator of steps
    if on_gpu:
        peak_bytes = torch.cuda.max_memory_reserved()
    else:
        peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    device = "GPU" if on_gpu else "CPU"
    print(f"{model.num_parameters() / 1e9:.2f}B weights: {peak_bytes / 1e9:.1f} GB on the {device}")


if __name__ == "__main__":
    main()
