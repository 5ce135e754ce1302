"""The row initialisers, on tiny models that have learned a little."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.samples import read_log
from vocabx.config.sections.research import Probe
from vocabx.config.sections.training import Finetune, Resize
from vocabx.config.settings import make_params
from vocabx.evaluation.likelihood import bits_per_byte
from vocabx.model.load import is_tied, load_model, save_model
from vocabx.model.probe import Sighting, prober_of, procrustes, unit
from vocabx.model.rows.focus import sparsemax
from vocabx.model.rows.start import Start
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.tokenizer.origins import base_pieces
from vocabx.training.finetune import train
from vocabx.training.packing import Example
from vocabx.training.resized import INITS, write_resized


@pytest.fixture(scope="module", params=["smollm2", "llama3_1", "gemma3"])
def taught(request, logs, tmp_path_factory):
    start, folder = (
        tiny.write_model(request.param, tmp_path_factory.mktemp("random")),
        tmp_path_factory.mktemp("taught"),
    )
    model, codec = load_model(start), Codec(start)
    examples = [Example(*pair) for pair in codec.examples(list(read_log(logs["tickets"])))]
    list(train(model, examples, [], Finetune(epochs=2, learning_rate=0.005, embedding_rate=0.005)))
    save_model(model, start, codec.end_id, folder)
    return Base(str(folder))


def start_of(base, new, records=(), **options):
    """The base's first 300 tokens, and then the `new` ones."""
    return Start(prober_of(base, Probe()), [*([n] for n in range(300)), *new], lambda: list(records), Resize(**options))


@pytest.mark.parametrize("name", INITS)
@pytest.mark.slow
def test_every_initialiser_fills_both_ends_and_is_seeded(taught, name):
    records = [[5, 300, 7, 301, 8, 270, 300]] * 6
    first, second = (INITS[name](start_of(taught, [[280, 281], [282, 283, 284]], records)) for _ in range(2))
    assert all(rows.shape == (2, 64) and rows.isfinite().all() and rows.any() for rows in first)
    assert all(map(torch.equal, first, second))
    assert torch.equal(*first) == is_tied(load_model(taught.folder))


def test_the_means_by_hand(taught):
    start = start_of(taught, [[10, 11], [12, 13], [12, 14]])
    inputs, outputs = (table.float() for table in start.tables)
    torch.testing.assert_close(INITS["mean"](start).input[1], (inputs[12] + inputs[13]) / 2)
    # Piece 12 stands in two new tokens, so it counts half.
    wanted = start.rows(
        torch.stack([(inputs[10] + 2 * inputs[11]) / 3, (inputs[12] + 4 * inputs[13]) / 5]),
        torch.stack([(2 * outputs[10] + outputs[11]) / 3, (outputs[12] + outputs[13]) / 2]),
    )
    torch.testing.assert_close([rows[:2] for rows in INITS["weighted"](start)], list(wanted))


@pytest.mark.slow
def test_a_token_that_starts_as_a_state_is_read_as_its_pieces_after_one_layer(taught, built, tmp_path):
    write_resized(taught, built(taught.name, "tickets"), tmp_path, make_params({"resize.init": "state"}))
    model, codec, plain = load_model(tmp_path), Codec(tmp_path), Codec(taught.folder)
    pieces = base_pieces(taught, codec.tokenizer)
    token = max(range(len(pieces)), key=lambda number: len(pieces[number]))
    states = load_model(taught.folder)(torch.tensor([[plain.start_id, *pieces[token]]]), output_hidden_states=True)
    read = model.get_input_embeddings()(torch.tensor(token))
    assert not is_tied(model)
    assert (read - states.hidden_states[1][0, -1]).norm() < 0.03 * read.norm()


def test_focus_starts_a_token_at_the_one_used_like_it(taught):
    records = [[1, 2, 20, 3, 4, 9, 9], [1, 2, 300, 3, 4, 9, 9], [5, 6, 21, 7, 8, 9, 9]] * 10
    start = start_of(taught, [[30, 31]], records)
    assert (unit(start.tables.input) @ INITS["focus"](start).input[0]).argmax() == 20


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=8))
def test_sparsemax_is_the_nearest_distribution(scores):
    [weights], scores = sparsemax(torch.tensor([scores])), torch.tensor(scores)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    # No corner of the simplex lies in a direction that gets nearer.
    assert ((torch.eye(len(scores)) - weights) @ (scores - weights)).max() < 1e-4


@pytest.mark.slow
def test_distilled_rows_start_better_than_the_mean(taught, built, logs, tmp_path):
    conversations, scores = list(read_log(logs["tickets"])), {}
    for name in ("mean", "weighted", "distill"):
        (folder := tmp_path / name).mkdir()
        write_resized(
            taught, built(taught.name, "tickets"), folder, make_params({"resize.init": name}), conversations[40:]
        )
        scores[name] = bits_per_byte(load_model(folder), Codec(folder), conversations[:40])
    assert scores["distill"] < min(0.9 * scores["mean"], scores["weighted"])


def test_procrustes_finds_a_rotation():
    torch.manual_seed(0)
    states, rotation = torch.randn(200, 16), torch.linalg.qr(torch.randn(16, 16)).Q
    torch.testing.assert_close(procrustes(states.T @ (3 * states @ rotation)), rotation, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_fragment_of_several_words_takes_its_earliest_layer_or_their_mean(taught):
    def row(sightings, **options):
        start = start_of(taught, [[280, 281]], **options)
        start.sightings = [Sighting(start.prober.spelled([280, 281]), *own) for own in sightings]
        return INITS["fragmend"](start).input[0], start.tables.input.float()

    late, early = ((270, 280, 281), 1), ((271, 280, 281), 0)
    (of_late, table), (of_early, _) = row([late]), row([early])
    torch.testing.assert_close(of_late.square().mean().sqrt(), table.square().mean(1).sqrt().mean(), rtol=1e-3, atol=0)
    assert not torch.allclose(of_late, of_early)
    torch.testing.assert_close(row([late, early])[0], of_early)
    torch.testing.assert_close(unit(row([late, early], reduce="mean")[0]), unit(of_late + of_early))
