"""From a base model, a new tokenizer and training records to a model folder whose rows match."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import torch

from vocabx.common.files import write_files
from vocabx.config.params import Params
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import first_bytes
from vocabx.model.controls import checked
from vocabx.model.load import is_tied
from vocabx.model.probe import Sighting, prober_of
from vocabx.model.resize import resize_model
from vocabx.model.rows import focus, mixtures, rebuilt, state
from vocabx.model.rows.start import Rows, Start
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training import row_distill

# The values of `resize.init`.
INITS: dict[str, Callable[[Start], Rows]] = {
    "random": mixtures.random,
    "mean": mixtures.mean,
    "weighted": mixtures.weighted,
    "ends": mixtures.ends,
    "focus": focus.focus,
    "state": state.state,
    "distill": row_distill.distill,
    "tokens2words": rebuilt.tokens2words,
    "fragmend": rebuilt.fragmend,
}
PROBING = ("tokens2words", "fragmend")
READ_BYTES = 8_000_000  # of training text, for the initialisers that read any


def write_resized(
    base: Base,
    tokenizer_folder: Path,
    folder: Path,
    params: Params,
    conversations: Iterable[Conversation] = (),
    sightings: Sequence[Sighting] = (),
) -> None:
    """Write the base model with the vocabulary in `tokenizer_folder`."""
    codec, prober = Codec(tokenizer_folder), prober_of(base, params.probe)
    if params.resize.init in PROBING and params.probe.mapped == "auto":
        prober, _ = checked(prober, base, params.probe)
    if untie := params.unties and is_tied(prober.model):
        head = prober.model.get_output_embeddings()
        head.weight = torch.nn.Parameter(head.weight.clone(), requires_grad=False)
    rows = len(prober.model.get_input_embeddings().weight)
    pieces = [[piece for piece in own if piece < rows] for own in base_pieces(base, codec.tokenizer)]

    @cache
    def read() -> list[list[int]]:
        return [prompt + answer for prompt, answer in codec.examples(first_bytes(conversations, READ_BYTES))]

    start = Start(prober, pieces, read, params.resize, sightings)
    started = INITS[params.resize.init if start.new_ids else "mean"](start)
    own = base.tokenizer.get_vocab()
    moved = {own[token]: number for token, number in codec.tokenizer.get_vocab().items() if token in own}
    spare: list[list[int]] = [[]] * (-len(pieces) % params.resize.row_multiple)  # each is the mean of all rows
    resize_model(weights_folder(base.name), pieces + spare, moved, started, folder, untie=untie)
    write_files(tokenizer_folder.iterdir(), folder)
