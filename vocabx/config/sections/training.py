"""The params that say which model is trained, and how."""

from typing import Literal

from pydantic.types import NonNegativeInt, PositiveFloat, PositiveInt

from vocabx.config.sections.base import Section, Share, param

Init = Literal["random", "mean", "weighted", "ends", "focus", "state", "distill", "tokens2words", "fragmend"]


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
    mode: Literal["full", "lora", "rows"] = param("full", "full, lora (an adapter and the new rows), or rows alone")
    lora_rank: int = param(16, "of that adapter; its alpha is twice that", ge=1, le=1024)
    epochs: PositiveInt = param(1, "passes over the fine-tuning records")
    batch_size: PositiveInt = param(8, "records a step")
    learning_rate: PositiveFloat = param(3e-4, "peak learning rate of the layers: 5% warm-up, then linear decay")
    embedding_rate: PositiveFloat = param(9e-4, "peak learning rate of the token embeddings")
    new_row_rate: PositiveFloat = param(3e-3, "peak learning rate of the new tokens' embeddings")
    coupled_rows: bool = param(False, "the new rows share Adam's step sizes, so that a rare token is not pushed down")
    frozen_share: Share = param(0.0, "share of the layers, from the bottom, that do not train")
    row_warmup: NonNegativeInt = param(0, "records that the new rows first train on alone, as unlabelled text")
    replay_share: float = param(
        0.0, "so much text again of the base's own writing, so that it forgets less", ge=0, le=4
    )
    row_tokens: PositiveInt = param(640, "most tokens in one forward pass; a batch's gradients add up over passes")
    checkpointing: bool = param(False, "compute activations again in the backward pass, to save memory")
    sharded: Literal["auto"] | bool = param("auto", "share the layers out over the GPUs; auto: if one is too small")
    seed: NonNegativeInt = param(0, "orders the records, in the same way for both sides")


class Distill(Section):
    records: PositiveInt | None = param(None, "how many training requests the baseline answers; null for all")
    varied_share: Share = param(0.1, "as many more with another system prompt, an earlier turn or another topic")
    renamed_share: Share = param(0.1, "and as many in which words that the answer copies are swapped for new ones")
    prefill_share: Share = param(0.1, "share of the answers that are learned from part-way through")
    label_weight: float = param(0.5, "of the control's own labels beside its answers, unless model.served", ge=0, le=10)
    keeps: Literal["greedy", "sampled"] = param("greedy", "which of its answers to keep where a token hides a choice")
    temperature: float = param(2.0, "of both models' chances in the loss; above 1, rare choices teach too", ge=1, le=10)
    known_keys: bool = param(True, "in JSON answers, teach no chance of a key that the baseline has not written")
    untie: bool = param(True, "give the model a head of its own, apart from its embedding")
    epochs: PositiveInt = param(2, "passes over the baseline's answers")
    batch_size: PositiveInt = param(8, "answers a step")
    frozen_share: Share | None = param(0.0, "share of the layers that do not train; null for finetune.frozen_share")
    learning_rate: PositiveFloat = param(7e-5, "peak rate of the body")
    new_row_rate: PositiveFloat | None = param(None, "of the rows of new tokens and first pieces; null by their size")
    head_rate: PositiveFloat | None = param(1e-3, "and of those rows in the head, tied or not; null for the same")
