"""Which of a model's layers train, and how memory is saved. Training reads these without pydantic."""

from typing import Literal, Protocol


class BodyConfig(Protocol):
    """The part of the `finetune` params that says so."""

    mode: Literal["full", "lora", "rows"]
    lora_rank: int
    frozen_share: float
    row_tokens: int | None
    checkpointing: bool
    sharded: Literal["auto"] | bool
    seed: int
