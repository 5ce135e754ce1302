"""The row initialisers, on tiny models that have learned a little."""

from typing import get_args

import pytest
import torch

from tests import tiny
from tests.samples import read_log
from vocabx.config.sections.research import Probe
from vocabx.config.sections.training import Finetune, Init, Resize
from vocabx.config.settings import make_params
from vocabx.evaluation.likelihood import bits_per_byte
from vocabx.model.load import is_tied, load_model, save_model
from vocabx.model.rows.start import InitContext, Rows
from vocabx.research.fragmend.items import Hit
from vocabx.research.fragmend.row_maps import rms_normalised
from vocabx.research.fragmend.rows import all_inits
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.finetune import train
from vocabx.training.packing import Example
from vocabx.training.resized import INITS, write_resized

ALL_INITS = all_inits(Probe(mapped=False))


@pytest.fixture(scope="module", params=["smollm2", "llama3_1", "gemma3"])
def taught(request, logs, tmp_path_factory):
    start = tiny.write_model(request.param, tmp_path_factory.mktemp("random"))
    folder = tmp_path_factory.mktemp("taught")
    model = load_model(start)
    codec = Codec(start)
    examples = [Example(*pair) for pair in codec.examples(list(read_log(logs["tickets"])))]
    list(train(model, examples, [], Finetune(epochs=2, learning_rate=0.005, embedding_rate=0.005)))
    save_model(model, start, codec.eos_token_id, folder)
    return Base(str(folder))


def starting_with(init):
    """From labels, since distilling would untie the head whatever the initialiser."""
    return make_params({"finetune.objective": "labels", "resize.init": init})


def context_for(base, new, records=(), **options):
    """The base's first 300 tokens, and then the `new` ones."""
    pieces = [*([token] for token in range(300)), *new]
    return InitContext(base, load_model(base.folder), pieces, lambda: list(records), Resize(**options))


@pytest.mark.parametrize("name", ALL_INITS)
@pytest.mark.slow
def test_every_initialiser_fills_both_ends_and_is_seeded(taught, name):
    records = [[5, 300, 7, 301, 8, 270, 300]] * 6
    first, second = (ALL_INITS[name](context_for(taught, [[280, 281], [282, 283, 284]], records)) for _ in range(2))
    assert all(rows.shape == (2, 64) and rows.isfinite().all() and rows.any() for rows in first)
    assert all(map(torch.equal, first, second))
    assert torch.equal(*first) == is_tied(load_model(taught.folder))


def test_the_means_by_hand(taught):
    context = context_for(taught, [[10, 11], [12, 13], [12, 14]])
    inputs, outputs = (table.float() for table in context.base_rows)
    torch.testing.assert_close(INITS["mean"](context).input[1], (inputs[12] + inputs[13]) / 2)
    # Piece 12 stands in two new tokens, so it counts half.
    wanted = context.averaged_if_tied(
        Rows(
            torch.stack([(inputs[10] + 2 * inputs[11]) / 3, (inputs[12] + 4 * inputs[13]) / 5]),
            torch.stack([(2 * outputs[10] + outputs[11]) / 3, (outputs[12] + outputs[13]) / 2]),
        )
    )
    torch.testing.assert_close([rows[:2] for rows in INITS["weighted"](context)], list(wanted))


@pytest.mark.slow
def test_a_token_that_starts_as_a_state_is_read_as_its_pieces_after_one_layer(taught, built, tmp_path):
    write_resized(taught, built(taught.name, "tickets"), tmp_path, starting_with("state"))
    model = load_model(tmp_path)
    pieces = base_pieces(taught, Codec(tmp_path).tokenizer)
    token = max(range(len(pieces)), key=lambda number: len(pieces[number]))
    base_ids = [Codec(taught.folder).start_id, *pieces[token]]
    states = load_model(taught.folder)(torch.tensor([base_ids]), output_hidden_states=True)
    read = model.get_input_embeddings()(torch.tensor(token))
    assert not is_tied(model)
    assert (read - states.hidden_states[1][0, -1]).norm() < 0.03 * read.norm()


@pytest.mark.slow
def test_distilled_rows_start_better_than_the_mean(taught, built, logs, tmp_path):
    conversations = list(read_log(logs["tickets"]))
    scores = {}
    for name in ("mean", "weighted", "distill"):
        folder = tmp_path / name
        folder.mkdir()
        write_resized(taught, built(taught.name, "tickets"), folder, starting_with(name), conversations[40:])
        scores[name] = bits_per_byte(load_model(folder), Codec(folder), conversations[:40])
    assert scores["distill"] < min(0.9 * scores["mean"], scores["weighted"])


@pytest.mark.slow
def test_a_fragment_of_several_words_takes_its_earliest_layer_or_their_mean(taught):
    text = b"".join(taught.family.bytes_of(taught.tokens[token]) for token in (280, 281))
    late = Hit(text, (270, 280, 281), layer=1)
    early = Hit(text, (271, 280, 281), layer=0)

    def input_row(hits, **options):
        return all_inits(Probe(mapped=False), hits)["fragmend"](context_for(taught, [[280, 281]], **options)).input[0]

    late_row = input_row([late])
    early_row = input_row([early])
    row_size = context_for(taught, []).base_rows.input.float().square().mean(1).sqrt().mean()
    torch.testing.assert_close(late_row.square().mean().sqrt(), row_size, rtol=1e-3, atol=0)
    assert not torch.allclose(late_row, early_row)
    torch.testing.assert_close(input_row([late, early]), early_row)
    mean_row = input_row([late, early], reduce="mean")
    torch.testing.assert_close(rms_normalised(mean_row), rms_normalised(late_row + early_row))


def test_every_value_of_the_param_has_an_initialiser():
    assert set(ALL_INITS) == set(get_args(Init))
