"""Resizing, packing, fine-tuning and greedy decoding, on tiny random models."""

import json
import math

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests import samples, tiny
from vocabx.config.params import FROM_LABELS
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import make_params
from vocabx.model.load import load_model, save_model
from vocabx.model.resize import mended
from vocabx.serving.greedy import decode_greedily
from vocabx.tokenizer.base import Base, load_tokenizer
from vocabx.tokenizer.codec import Codec
from vocabx.training.finetune import train
from vocabx.training.loss import token_losses
from vocabx.training.packing import Example, pack
from vocabx.training.resized import write_resized

MODELS = {
    "smollm2": {},
    "qwen3": {"spare_rows": 9},
    "llama3_1": {},  # untied
    "gemma3": {"spare_rows": -1, "sliding_window": 16},
    "qwen2": {"kind": "qwen2"},  # transformers overrides this type's tokenizer class
}
EXAMPLES = [Example([5, 6, 7, 8], [9, 10]), Example([5, 6, 11], [12, 13, 14]), Example([5, 6, 7, 15, 16], [17])]


@pytest.fixture(scope="module", params=MODELS)
def folders(request, built, tmp_path_factory):
    """A base model, and the same resized to a pruned vocabulary."""
    family = request.param.replace("qwen2", "qwen3")
    start = tiny.write_model(family, tmp_path_factory.mktemp("start"), **MODELS[request.param])
    resized = tmp_path_factory.mktemp("resized")
    tokenizer = built(start, "tickets", protect__decisions="auto")
    write_resized(Base(str(start)), tokenizer, resized, make_params(FROM_LABELS | {"resize.init": "weighted"}))
    return start, resized


def tables(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    return model.get_input_embeddings().weight, model.get_output_embeddings().weight


@pytest.mark.slow
def test_kept_tokens_keep_their_rows_and_new_ones_start_from_their_pieces(folders):
    old, new = map(load_tokenizer, folders)
    pieces = old.encode("RefundRequest", add_special_tokens=False).ids
    for before, after in zip(*map(tables, folders), strict=True):
        assert len(after) == 64 * math.ceil(new.get_vocab_size() / 64)
        kept = [(n, old.token_to_id(t)) for t, n in new.get_vocab().items() if old.token_to_id(t) in range(len(before))]
        assert torch.equal(after[[n for n, _ in kept]], before[[n for _, n in kept]])
        weights = torch.linalg.lstsq(
            before[pieces].T, after[new.token_to_id("RefundRequest"), :, None], driver="gelsd"
        ).solution
        assert weights.min() > 0
        assert weights.sum().item() == pytest.approx(1, abs=1e-3)


def test_tied_rows_stay_tied_and_untied_ones_apart(folders):
    before, after = (embedding is head for embedding, head in map(tables, folders))
    assert before == after


@pytest.mark.parametrize("name", ["config.json", "generation_config.json"])
def test_ids_in_the_configs_name_the_same_tokens(folders, name):
    def named(folder):
        config, tokenizer = json.loads((folder / name).read_bytes()), load_tokenizer(folder)
        return {
            key: tokenizer.id_to_token(v) for key, v in config.items() if key.endswith("_token_id") and v is not None
        }

    assert "eos_token_id" in named(folders[0])
    assert named(folders[1]) == named(folders[0])


def test_every_kind_of_id_in_a_config_is_mended():
    config = {
        "eos_token_id": [7, 8],
        "suppress_tokens": [3, 7],
        "bad_words_ids": [[7, 8], [3, 7]],
        "image_token_index": 8,
        "text_config": {"vocab_size": 9, "pad_token_id": -1, "hidden_size": 7},
    }
    assert mended(config, {7: 0, 8: 1}, 2) == {
        "eos_token_id": [0, 1],
        "suppress_tokens": [0],
        "bad_words_ids": [[0, 1]],
        "image_token_index": 1,
        "text_config": {"vocab_size": 2, "pad_token_id": -1, "hidden_size": 7},
    }


def test_other_tables_indexed_by_token_are_resized(built, tmp_path):
    start = tiny.write_model("qwen3", tmp_path / "start", kind="phi")  # its head has a bias
    (tmp_path / "resized").mkdir()
    write_resized(
        Base(str(start)), built(start, "tickets"), tmp_path / "resized", make_params({"resize.row_multiple": 1})
    )
    head = AutoModelForCausalLM.from_pretrained(tmp_path / "resized").lm_head
    assert len(head.bias) == load_tokenizer(tmp_path / "resized").get_vocab_size()


def test_a_finished_folder_loads_to_the_same_ids_and_stops(folders, tmp_path):
    codec = Codec(folders[1])
    save_model(load_model(folders[1]), folders[1], codec.eos_token_id, tmp_path)
    text = json.dumps({"version": "v2", "topic": "RefundRequest", "note": samples.PHRASES})
    stock = AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert stock.encode(text) == codec.tokenizer.encode(text).ids
    assert codec.eos_token_id in AutoModelForCausalLM.from_pretrained(tmp_path).generation_config.eos_token_id


def test_a_packed_row_has_the_loss_of_its_answers_run_apart(folders, monkeypatch):
    monkeypatch.setattr("vocabx.model.load.has_fast_bfloat16", lambda device: False)
    model = load_model(folders[0], serving=True)
    apart = sum(
        model(torch.tensor([[*e.prompt, *e.answer]]), labels=torch.tensor([[-100] * len(e.prompt) + e.answer])).loss
        * len(e.answer)
        for e in EXAMPLES
    )
    [row] = pack(EXAMPLES, 16)
    assert token_losses(model, row).sum().item() == pytest.approx(apart.item(), rel=1e-5)


def test_batched_decoding_agrees_with_generate(folders):
    model = load_model(folders[0], serving=True)
    for parameter in model.parameters():  # larger weights, so that the answer depends on the whole prompt
        parameter.data *= 8 if parameter.ndim > 1 else 1
    prompts = [list(example.prompt) for example in EXAMPLES]

    def generated(prompt, end):
        output = model.generate(
            torch.tensor([prompt]), max_new_tokens=8, do_sample=False, eos_token_id=end, pad_token_id=0
        )
        return output[0, len(prompt) :].tolist()

    end = generated(prompts[0], 1)[2]
    assert decode_greedily(model, prompts, eos_token_ids={end}, max_tokens=8).answers == [
        generated(p, end) for p in prompts
    ]


@pytest.mark.slow
def test_training_is_seeded_learns_and_spares_frozen_layers(folders):
    recipe = Finetune(epochs=15, batch_size=2, learning_rate=0.01, embedding_rate=0.01, frozen_share=0.5)
    start, first, second = (load_model(folders[1]) for _ in range(3))
    losses = list(train(first, EXAMPLES, [], recipe))
    assert losses == list(train(second, EXAMPLES, [], recipe))
    assert sum(losses[-2:]) < sum(losses[:2]) / 2
    changed = [
        not torch.equal(a.mlp.up_proj.weight, b.mlp.up_proj.weight)
        for a, b in zip(start.model.layers, first.model.layers, strict=True)
    ]
    assert changed == [False, True]


def test_new_rows_learn_at_their_own_rate(folders):
    model = load_model(folders[1])
    before = model.lm_head.weight.detach().clone()
    list(train(model, EXAMPLES, [9], Finetune(embedding_rate=0.001, new_row_rate=0.02)))
    moved = (model.lm_head.weight - before).abs().max(dim=1).values
    assert (moved[9].item(), moved[10].item()) == pytest.approx((0.02, 0.001), rel=0.01)
