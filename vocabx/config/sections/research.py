"""The params of FragMend, UBTree and KazByte."""

from typing import Literal

from pydantic.types import NonNegativeInt, PositiveFloat, PositiveInt

from vocabx.config.sections.base import Section, param


class Probe(Section):
    words: PositiveInt = param(2000, "how many of the commonest split words to probe, if select.method asks")
    mapped: Literal["auto"] | bool = param("auto", "show the row that a state would start; auto: if raw states fail")
    depth: PositiveInt | None = param(None, "probe only so many of the first layers, where most is found; null for all")
    layer_step: PositiveInt = param(1, "2 probes every second layer, in half the time")


class Draft(Section):
    greedy_records: PositiveInt = param(1600, "requests whose greedy answers the proposer learns from")
    hot_records: PositiveInt = param(300, "requests whose sampled answers the selector learns from")
    temperature: float = param(1.0, "of those answers", ge=0, le=5)
    block: int = param(16, "positions that the proposer takes at once: the newest token, and its guesses", ge=2, le=64)
    layers: int = param(2, "of the proposer", ge=1, le=16)
    shortlist: PositiveInt = param(8192, "how many of the answers' commonest tokens it may draft, besides the prompt's")
    proposer_steps: PositiveInt = param(800, "training steps of the proposer")
    selector_steps: PositiveInt = param(200, "and of the selector")
    anchors: PositiveInt = param(64, "blocks in a training batch")
    learning_rate: PositiveFloat = param(1e-3, "peak learning rate of both")
    seed: NonNegativeInt = param(0, "starts their weights, and draws the blocks")
    candidates: int = param(64, "tokens that the selector weighs at each position", ge=1, le=256)
    width: int = param(12, "most nodes at one depth of the tree", ge=1, le=256)
    nodes: int = param(64, "most nodes in the tree", ge=2, le=512)
    fit_nodes: bool = param(True, "time that many and its halves, and take the fastest")
    requests: PositiveInt = param(50, "held-out requests to measure on")


class Bytes(Section):
    corpus: str | None = param(None, "text in the new language; null for corpus.path")
    known_corpus: str | None = param(None, "text in a language that the model knows; needed")
    task_corpus: str | None = param(None, "requests and answers for stage C; null skips it")
    text_megabytes: PositiveFloat = param(64, "most of each corpus to train on; it is held in memory")
    width: int = param(256, "of the patcher, the encoder and the decoder", ge=8, le=4096, multiple_of=8)
    layers: int = param(1, "of each of them", ge=1, le=16)
    batch_bytes: PositiveInt = param(4096, "bytes in a training batch, padding included")
    max_epochs: PositiveFloat = param(3, "on a small corpus, each stage stops after so many passes")
    seed: NonNegativeInt = param(0, "starts the weights, and orders the texts")
    patch_length: float = param(9, "bytes for each position of the body, on average", ge=1, le=64)
    patcher_steps: PositiveInt = param(1400, "of training the small byte model that cuts the patches")
    fresh_share: float = param(0.1, "of the new text, kept from the patcher for A and B; 0: all read all", ge=0, le=0.5)
    patcher_rate: PositiveFloat = param(6e-3, "its peak learning rate")
    a_steps: PositiveInt = param(60, "of stage A, in which the adapter learns")
    new_share: float = param(0.9, "share of them on the new language", ge=0, le=1)
    learning_rate: PositiveFloat = param(3e-4, "peak learning rate of the adapter")
    b_steps: NonNegativeInt = param(40, "of stage B, in which the body's attention learns")
    body_rate: PositiveFloat = param(3e-4, "its peak learning rate")
    c_steps: PositiveInt = param(200, "of stage C, in which both learn the task")
    checkpointing: bool = param(False, "compute the body's activations again in the backward pass, for memory")
    scored_bytes: PositiveInt = param(40_000, "held-out text of each corpus that bits per byte are taken on")
