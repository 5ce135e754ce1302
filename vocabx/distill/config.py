"""One distillation's settings, with what params.yaml leaves open worked out from the data and the model."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from transformers import PreTrainedModel

if TYPE_CHECKING:
    from vocabx.config.params import Params

# The learning rates were tuned at this width, and fall with it: at 4B, to the 0.0003 and 0.00002 that are usual.
TUNED_WIDTH = 576
LORA_LEARNING_RATE, FULL_LEARNING_RATE = 1e-3, 1e-4
EMBEDDING_LEARNING_RATE = 0.1  # as a share of the embeddings' spread, which differs several times over between models
HEAD_LEARNING_RATE = 1e-3
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 4, 64
VALIDATION_SHARE, MAX_VALIDATION_REQUESTS = 0.08, 512
MAX_CHECKS = 10
EXAMPLES_PER_VALIDATED = 4  # between two checks, so that they take under a tenth of the time


@dataclass(frozen=True)
class DistillConfig:
    epochs: int
    batch_size: int
    learning_rate: float
    embedding_learning_rate: float
    head_learning_rate: float
    temperature: float  # that the model is served at; 0 is greedy
    tolerance: float
    validation_requests: int
    drops_macros: bool  # which only those that no prompt is read with allow

    @classmethod
    def of(cls, params: "Params", model: PreTrainedModel, requests: int, temperature: float) -> Self:
        embeddings = model.get_input_embeddings().weight
        narrowness = min(1.0, TUNED_WIDTH / embeddings.shape[1])
        is_full = params.student.mode == "full"
        learning_rate = FULL_LEARNING_RATE * narrowness if is_full else LORA_LEARNING_RATE * narrowness**0.75
        batch_size = min(max(round(math.sqrt(requests) / 11), MIN_BATCH_SIZE), MAX_BATCH_SIZE)
        return cls(
            epochs=params.distill.epochs,
            batch_size=params.distill.batch_size or batch_size,
            learning_rate=params.distill.learning_rate or learning_rate,
            embedding_learning_rate=EMBEDDING_LEARNING_RATE * embeddings.std().item(),
            head_learning_rate=HEAD_LEARNING_RATE,
            temperature=temperature,
            drops_macros=params.selects_on_ids,
            tolerance=params.promote.tolerance,
            # A sampled answer leaves the likeliest token all the time, so following it tells nothing.
            validation_requests=0 if temperature else min(int(VALIDATION_SHARE * requests), MAX_VALIDATION_REQUESTS),
        )

    def check_steps(self, steps: int) -> list[int]:
        """The steps after which the student is measured. The last is one of them."""
        if not self.validation_requests:
            return []
        affordable = steps * self.batch_size // (EXAMPLES_PER_VALIDATED * self.validation_requests)
        checks = min(max(affordable, 1), MAX_CHECKS, steps)
        return [round(steps * number / checks) for number in range(1, checks + 1)]
