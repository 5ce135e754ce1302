"""The ways to fine-tune, and that the fast paths compute what the plain ones do."""

import io
import os
import shutil
import socket
from contextlib import redirect_stdout
from itertools import islice

import pytest
import torch
from accelerate import PartialState
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from tests import tiny
from vocabx import VocabxError
from vocabx.config.sections.training import Finetune
from vocabx.model import attention, load
from vocabx.model.load import is_tied, load_model, save_model
from vocabx.training.checkpoint import Checkpoint
from vocabx.training.finetune import plan, train
from vocabx.training.loss import answer_logits, cross_entropy
from vocabx.training.packing import Example, pack
from vocabx.training.sharding import local_shard

NEW_IDS = [9, 12]
EXAMPLES = [Example([5, 6, 7, 9], [9, 10]), Example([5, 6, 11], [12, 13, 14]), Example([5, 6, 7, 15, 16], [17])]
RATES = {"learning_rate": 0.01, "embedding_rate": 0.01, "new_row_rate": 0.02}


@pytest.fixture(scope="module", params=["smollm2", "llama3_1", "gemma3"])
def folder(request, tmp_path_factory):
    return tiny.write_model(request.param, tmp_path_factory.mktemp("start"))


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: False)


def trained(folder, checkpoint=None, new_ids=NEW_IDS, **recipe):
    model = load_model(folder)
    return model, list(train(model, EXAMPLES, new_ids, Finetune(**RATES | recipe), checkpoint))


def changes(folder, model):
    """The names of the changed weights, and the changed rows of the token tables."""
    before, after = load_model(folder).state_dict(), model.state_dict()
    assert before.keys() == after.keys()
    tables = [name for name in before if "embed_tokens" in name or "lm_head" in name]
    rows = {row for name in tables for row in (before[name] != after[name]).any(1).nonzero()[:, 0].tolist()}
    return {name for name in before.keys() - tables if not torch.equal(before[name], after[name])}, rows


@pytest.mark.usefixtures("exact")
@pytest.mark.slow
def test_rows_only_moves_nothing_else_and_keeps_what_it_learned(folder, tmp_path):
    model, losses = trained(folder, mode="rows", epochs=30)
    assert changes(folder, model) == (set(), set(NEW_IDS))
    assert losses[-1] < losses[0] - 1
    save_model(model, folder, 0, tmp_path)
    assert trained(tmp_path)[1][0] == pytest.approx(losses[-1], rel=0.01)


def test_coupled_rows_leave_a_token_that_the_records_lack_nearly_where_it_was(folder):
    def moved(coupled):
        model, _ = trained(folder, new_ids=[*NEW_IDS, 20], mode="rows", coupled_rows=coupled)
        return (model.get_output_embeddings().weight - load_model(folder).get_output_embeddings().weight).norm(dim=1)

    plain, coupled = moved(coupled=False), moved(coupled=True)
    assert plain[20] > 0.9 * plain[9]
    assert coupled[20] < 0.2 * coupled[9]


def test_rows_only_without_new_rows_leaves_the_model(folder):
    model, losses = trained(folder, mode="rows", new_ids=[])
    assert (changes(folder, model), len(losses)) == ((set(), set()), 1)


@pytest.mark.usefixtures("exact")
@pytest.mark.slow
def test_lora_is_merged_into_an_ordinary_folder_that_keeps_what_it_learned(folder, tmp_path):
    model, losses = trained(folder, mode="lora", lora_rank=2, epochs=30, frozen_share=0.5)
    weights, rows = changes(folder, model)
    assert rows == set(NEW_IDS)
    assert (len(weights), all(".layers.1." in name and "_proj" in name for name in weights)) == (7, True)
    name = min(weights)
    assert torch.linalg.matrix_rank(model.state_dict()[name] - load_model(folder).state_dict()[name], rtol=1e-3) == 2
    save_model(model, folder, 0, tmp_path)
    assert is_tied(AutoModelForCausalLM.from_pretrained(tmp_path)) == is_tied(load_model(folder))
    assert trained(tmp_path)[1][0] == pytest.approx(losses[-1], rel=0.01)
    assert losses[-1] < 0.8 * losses[0]


def test_lora_keeps_frozen_weights_in_16_bits(tmp_path, monkeypatch):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: True)
    load_model(tiny.write_model("qwen3", tmp_path)).bfloat16().save_pretrained(tmp_path)
    next(steps := train(model := load_model(tmp_path), EXAMPLES, NEW_IDS, Finetune(mode="lora", epochs=2)))
    kinds = {(weight.requires_grad, weight.dtype) for weight in model.parameters()}
    assert kinds == {(True, torch.float32), (False, torch.bfloat16)}
    assert len(list(steps)) == 1


@pytest.mark.parametrize("mode", ["full", "lora"])
def test_the_warm_up_trains_new_rows_alone(folder, mode, monkeypatch):
    assert changes(folder, trained(folder, mode=mode, row_warmup=3)[0])[0]
    monkeypatch.setattr("vocabx.training.finetune.plan", lambda *given: (plan(*given)[0], []))
    model, losses = trained(folder, mode=mode, row_warmup=3)
    assert (changes(folder, model), len(losses)) == ((set(), set(NEW_IDS)), 1)


def test_a_warm_up_reads_prompts_too_and_leaves_the_order_of_the_epochs():
    recipe = Finetune(batch_size=1, epochs=3, row_warmup=3)
    warming, epochs = plan(EXAMPLES, True, recipe)
    assert ([], epochs) == plan(EXAMPLES, False, recipe)
    assert [Example([5], [6, 11, 12, 13, 14])] in warming


@pytest.mark.usefixtures("exact")
@pytest.mark.parametrize("mode", ["full", "lora", "rows"])
@pytest.mark.parametrize("frugal", [{"checkpointing": True}, {"row_tokens": 1}])
@pytest.mark.slow
def test_saving_memory_does_not_change_the_training(folder, mode, frugal):
    assert trained(folder, mode=mode, epochs=4, **frugal)[1] == pytest.approx(
        trained(folder, mode=mode, epochs=4)[1], rel=1e-3
    )


@pytest.mark.parametrize("options", [{"mode": "full"}, {"mode": "lora"}, {"coupled_rows": True}])
@pytest.mark.parametrize("killed_after", [1, 5])
@pytest.mark.slow
def test_a_resumed_run_ends_with_the_same_weights(folder, options, killed_after, tmp_path, capsys):
    recipe = options | {"epochs": 3, "batch_size": 1, "row_warmup": 2}
    steps = train(load_model(folder), EXAMPLES, NEW_IDS, Finetune(**RATES | recipe), Checkpoint(tmp_path, "a", 0))
    for _ in range(killed_after):
        next(steps)
    whole, losses = trained(folder, **recipe)
    resumed, again = trained(folder, Checkpoint(tmp_path, "a"), **recipe)
    assert f"Resuming after step {killed_after}." in capsys.readouterr().out
    assert again == losses
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
    trained(folder, Checkpoint(tmp_path, "other", 0))
    assert "Resuming" not in capsys.readouterr().out
    assert [file.name for file in tmp_path.iterdir()] == ["other.pt"]


SHARED = {"batch_size": 2, "epochs": 3, "row_warmup": 1, "row_tokens": 1}  # some batches leave a process nothing
SHARED_RECIPES = [SHARED, SHARED | {"frozen_share": 0.5, "batch_size": 3}, SHARED | {"mode": "lora"}]
SHARED_RECIPES += [
    SHARED | {"sharded": True, "row_warmup": 3},
    SHARED_RECIPES[1] | {"sharded": True, "checkpointing": True},
]


def _train_as_one_of_two(rank, folder, out):
    load.has_fast_bfloat16 = lambda device: False
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    torch.distributed.init_process_group("gloo", (out / "store").as_uri(), rank=rank, world_size=2)
    results = []
    for number, recipe in enumerate(SHARED_RECIPES):
        checkpoint = Checkpoint(out / f"state-{number}", "a", 0)
        steps = train(model := load_model(folder), EXAMPLES, NEW_IDS, Finetune(**RATES | recipe), checkpoint)
        list(islice(steps, 2))
        torch.distributed.barrier()
        weight, parts = model.model.layers[-1].mlp.up_proj.weight, 2 if recipe.get("sharded") else 1
        assert (len(local_shard(weight)) * parts, len(list(checkpoint.folder.rglob("*.pt")))) == (len(weight), parts)
        with redirect_stdout(io.StringIO()) as said:
            model, losses = trained(folder, checkpoint, **recipe)
        assert "Resuming after step 2." in said.getvalue()
        results.append((model.state_dict(), losses))
    assert PartialState().num_processes == 2
    torch.save(results, out / str(rank))


@pytest.mark.usefixtures("exact")
@pytest.mark.slow
def test_two_processes_that_are_stopped_and_resumed_give_the_weights_of_one(tmp_path):
    folder = tiny.write_model("smollm2", tmp_path / "start")
    torch.multiprocessing.spawn(_train_as_one_of_two, (folder, tmp_path), nprocs=2)  # a fork could inherit a held lock
    first, second = (torch.load(tmp_path / rank) for rank in "01")
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    for recipe, (weights, losses) in zip(SHARED_RECIPES, first, strict=True):
        model, wanted = trained(folder, **recipe)
        assert losses == pytest.approx(wanted, rel=1e-4)
        torch.testing.assert_close(weights, model.state_dict(), atol=5e-4, rtol=0)  # a step moves them by 0.01


def test_a_loss_that_runs_away_names_the_rate(folder):
    with pytest.raises(VocabxError, match=r"no longer finite; lower finetune\.learning_rate"):
        trained(folder, epochs=9, learning_rate=1e30)


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(2, 40_000), st.integers(0, 99))
def test_the_chunked_loss_and_its_gradient_are_torchs(places, size, seed):
    torch.manual_seed(seed)
    logits, targets, weights = (
        torch.randn(places, size, requires_grad=True),
        torch.randint(size, (places,)),
        torch.rand(places),
    )
    results = []
    for losses in (
        cross_entropy(logits, targets),
        torch.nn.functional.cross_entropy(logits, targets, reduction="none"),
    ):
        results.append((losses, *torch.autograd.grad(losses @ weights, logits)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(("row_tokens", "bfloat16"), [(1, True), (64, True), (64, False)])
def test_attention_in_blocks_agrees_with_the_stock_kind(folder, row_tokens, bfloat16, monkeypatch, tmp_path):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: bfloat16)
    monkeypatch.setattr(attention, "BLOCK", 3)
    monkeypatch.setattr(attention, "PACKED_BLOCK", 3)
    sharp = load_model(folder)
    for weight in sharp.parameters():  # so that it matters what is attended to
        weight.data *= 4 if weight.ndim > 1 else 1
    sharp.save_pretrained(shutil.copytree(folder, tmp_path / "sharp"))
    ours, stock = (load_model(tmp_path / "sharp", serving=serving) for serving in (False, True))
    assert (ours.config._attn_implementation, stock.config._attn_implementation) == (attention.NAME, "sdpa")
    for row in pack(EXAMPLES, row_tokens):
        wanted = answer_logits(stock, row).float()
        assert (answer_logits(ours, row) - wanted).norm() < (0.03 if bfloat16 else 1e-4) * wanted.norm()
