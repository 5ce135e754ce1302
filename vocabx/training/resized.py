"""From a base model, a new tokenizer and training records to a model folder whose rows match."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import torch
from transformers import PreTrainedModel

from vocabx.common.files import write_files
from vocabx.config.params import Params
from vocabx.corpus.conversation import Conversation
from vocabx.corpus.excerpts import first_bytes
from vocabx.model.load import is_tied, load_model
from vocabx.model.resize import resize_model
from vocabx.model.rows import mixtures, state
from vocabx.model.rows.start import InitContext, Initialiser
from vocabx.model.weights import weights_folder
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training import row_distill

# The values of `resize.init`, but for those that research adds.
INITS: dict[str, Initialiser] = {
    "random": mixtures.random,
    "mean": mixtures.mean,
    "weighted": mixtures.weighted,
    "ends": mixtures.ends,
    "state": state.state,
    "distill": row_distill.distill,
}
MAX_TRAINING_BYTES = 8_000_000  # for the initialisers that read text


def write_resized(
    base: Base,
    tokenizer_folder: Path,
    folder: Path,
    params: Params,
    conversations: Iterable[Conversation] = (),
    *,
    inits: Mapping[str, Initialiser] = INITS,
) -> None:
    """Write the base model with the vocabulary in `tokenizer_folder`."""
    codec = Codec(tokenizer_folder)
    weights = weights_folder(base.name)
    model = load_model(weights)
    untie = params.unties and is_tied(model)
    if untie:
        _untie_head(model)

    # A tokenizer may hold special tokens that its model has no row for.
    num_rows = len(model.get_input_embeddings().weight)
    pieces = [[piece for piece in ids if piece < num_rows] for ids in base_pieces(base, codec.tokenizer)]

    @cache
    def training_ids() -> list[list[int]]:
        examples = codec.examples(first_bytes(conversations, MAX_TRAINING_BYTES))
        return [prompt + answer for prompt, answer in examples]

    context = InitContext(base, model, pieces, training_ids, params.resize)
    initialise = inits[params.resize.init] if context.new_ids else mixtures.mean
    new_rows = initialise(context)

    base_vocab = base.tokenizer.get_vocab()
    new_vocab = codec.tokenizer.get_vocab()
    new_id_of = {base_vocab[token]: new_id for token, new_id in new_vocab.items() if token in base_vocab}
    padding: list[list[int]] = [[]] * (-len(pieces) % params.resize.row_multiple)  # each gets the mean of all rows
    resize_model(weights, pieces + padding, new_id_of, new_rows, folder, untie=untie)
    write_files(tokenizer_folder.iterdir(), folder)


def _untie_head(model: PreTrainedModel) -> None:
    head = model.get_output_embeddings()
    head.weight = torch.nn.Parameter(head.weight.clone(), requires_grad=False)
