"""The params that say which model is trained, and how."""

from typing import Literal

from pydantic.types import NonNegativeInt, PositiveFloat, PositiveInt

from vocabx.config.sections.base import Section, Share, param

Init = Literal["random", "mean", "weighted", "ends", "state", "distill", "tokens2words", "fragmend"]


class Model(Section):
    name: str = param("HuggingFaceTB/SmolLM2-135M-Instruct", "the base model: a hub name or a folder")
    served: bool = param(False, "it is the model that you serve today, and so the baseline as it is")


class Resize(Section):
    init: Init = param("ends", "how the embeddings of new tokens are initialised")
    snippets: PositiveInt = param(100, "distill: how many stretches of text to show for each new token")
    text_tokens: PositiveInt = param(40_000, "distill: the most text to read in all, in base tokens")
    row_multiple: int = param(64, "the token tables are padded to a multiple of so many rows", ge=1, le=1024)
    reduce: Literal["earliest", "mean"] = param("earliest", "fragmend: which of a fragment's words it starts from")
    untie: bool = param(False, "give the model a head of its own, also if it learns labels")


class Finetune(Section):
    objective: Literal["labels", "distill"] = param("distill", "learn the logged answers, or the baseline's own")
    mode: Literal["full", "lora", "rows"] = param(
        "full", "for labels: full, lora (an adapter and the new rows), or rows alone"
    )
    lora_rank: int = param(32, "of that adapter, and of the student's; its alpha is twice that", ge=1, le=1024)
    epochs: PositiveInt = param(1, "passes over the fine-tuning records")
    batch_size: PositiveInt = param(8, "records a step")
    learning_rate: PositiveFloat = param(3e-4, "peak learning rate of the layers: 5% warm-up, then linear decay")
    embedding_rate: PositiveFloat = param(9e-4, "peak learning rate of the token embeddings")
    new_row_rate: PositiveFloat = param(3e-3, "peak learning rate of the new tokens' embeddings")
    coupled_rows: bool = param(False, "the new rows share Adam's step sizes, so that a rare token is not pushed down")
    frozen_share: Share = param(0.0, "share of the layers, from the bottom, that do not train")
    row_warmup: NonNegativeInt = param(0, "records that the new rows first train on alone, as unlabelled text")
    replay_share: float = param(
        0.0, "for labels: so much text again of the base's own writing, so that it forgets less", ge=0, le=4
    )
    row_tokens: PositiveInt | None = param(None, "most tokens in one forward pass; null for as many as memory holds")
    checkpointing: bool = param(False, "compute activations again in the backward pass, to save memory")
    sharded: Literal["auto"] | bool = param("auto", "share the layers out over the GPUs; auto: if one is too small")
    seed: NonNegativeInt = param(0, "orders the records, in the same way for both sides")


class Distill(Section):
    records: PositiveInt | None = param(None, "how many training requests the baseline answers; null for all")
    epochs: PositiveInt = param(2, "most passes over its answers; training stops sooner if the student holds")
    mode: Literal["lora", "full"] = param("lora", "train an adapter, which is merged at the end, or all the layers")
    batch_size: PositiveInt | None = param(None, "answers a step; null grows with their number, from 4 to 64")
    learning_rate: PositiveFloat | None = param(None, "its peak; null falls with the model's width")
