"""Current families: hybrids, and text models under a vision tower."""

import json

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig

from tests import families, tiny
from vocabx import VocabxError
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import make_params
from vocabx.model.classes import load_whole, require_loadable
from vocabx.model.load import is_tied, load_model, save_model
from vocabx.serving.greedy import decode_greedily
from vocabx.stages.needs import Size
from vocabx.tokenizer.base import Base
from vocabx.tokenizer.codec import Codec
from vocabx.training.finetune import train
from vocabx.training.packing import Example
from vocabx.training.resized import write_resized

PROMPTS = [[20, 21, 22, 23], [20, 21, 30], [20, 21, 22, 40, 41, 42, 43, 44, 45, 46, 47]]
IDS = torch.arange(20, 40)[None]
WHOLE_FAMILIES = [*families.FAMILIES, "ministral3"]


def ministral3(folder, **settings):
    """AutoModelForCausalLM does not take it, and its checkpoint nests the head."""
    tiny.write_model("tekken", folder, kind="ministral3", tie_word_embeddings=True, **settings)
    vision = families.VISION_SHAPE | {"model_type": "pixtral", "num_hidden_layers": 1, "num_attention_heads": 2}
    return families.with_vision(folder, "mistral3", vision, ["image_token_index"], "<|begin_of_text|>")


@pytest.fixture(scope="module", params=WHOLE_FAMILIES)
def start(request, tmp_path_factory):
    write = families.FAMILIES.get(request.param, ministral3)
    return write(tmp_path_factory.mktemp(request.param), initializer_range=0.2)


@pytest.mark.parametrize("serving", [True, False])
def test_a_batch_in_which_one_answer_ends_early_decodes_as_each_does_alone(start, serving):
    model = load_model(start, serving=serving).float()

    def generated(prompt, eos_token_id):
        options = {"max_new_tokens": 8, "do_sample": False, "eos_token_id": eos_token_id, "pad_token_id": 0}
        return model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()

    eos_token_id = generated(PROMPTS[0], 1)[2]
    answers = decode_greedily(model, PROMPTS, {eos_token_id}, 8).answers
    assert answers == [generated(prompt, eos_token_id) for prompt in PROMPTS]
    assert len(set(map(len, answers))) > 1


def test_it_is_untied_trained_and_saved_whole(start, built, tmp_path):
    resized = tmp_path / "resized"
    saved = tmp_path / "saved"
    resized.mkdir()
    saved.mkdir()
    tokenizer = built(start, "tickets", select__write_only=True)
    write_resized(Base(str(start)), tokenizer, resized, make_params({"resize.init": "ends", "resize.untie": True}))
    model = load_model(resized)
    examples = [Example(prompt, [50, 51]) for prompt in PROMPTS]
    assert len(list(train(model, examples, [50], Finetune(mode="lora", frozen_share=0.5)))) == 1
    save_model(model, resized, Codec(resized).eos_token_id, saved)

    loaded = load_whole(saved)
    assert (type(loaded), is_tied(loaded)) == (type(load_whole(start)), False)
    assert torch.allclose(loaded(IDS).logits, model.eval().float()(IDS).logits, atol=1e-3)
    assert not loaded.config.get_text_config().tie_word_embeddings
    before, after = (load_file(folder / "model.safetensors") for folder in (start, saved))
    assert [name.endswith("lm_head.weight") for name in before.keys() ^ after.keys()] == [True]
    assert load_file(resized / "model.safetensors").keys() == after.keys()
    for name in before:
        if "vis" in name:
            assert torch.allclose(before[name], after[name], atol=0.01)  # it may have been held in 16 bits


def test_every_weight_is_counted(start):
    size = Size.of(Base(str(start)))
    assert size.weights + size.idle == pytest.approx(load_whole(start).num_parameters(), rel=0.01)


@pytest.mark.parametrize(
    ("model_type", "reason"),
    [
        ("t5", "not a causal language model"),
        ("clip", "not a causal language model"),
        ("mllama", "reads more tokens than it can write"),
    ],
)
def test_a_model_that_cannot_be_kept_whole_is_refused_by_name(model_type, reason, tmp_path):
    AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    with pytest.raises(VocabxError, match=f"mine is a {model_type} model, which .*{reason}"):
        require_loadable(tmp_path, "mine")


def test_a_tower_whose_package_is_missing_is_refused_by_name(tmp_path, monkeypatch):
    def lacking(config):
        raise ImportError("\nTimmWrapperModel requires the timm library but it was not found in your environment.")

    AutoConfig.for_model("gemma3n").save_pretrained(tmp_path)
    monkeypatch.setattr("transformers.AutoModelForImageTextToText.from_config", lacking)
    with pytest.raises(VocabxError, match=r"gemma3n model, which needs a package .*requires the timm library\)"):
        require_loadable(tmp_path, "mine")


def test_an_unknown_architecture_is_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "next_year"}))
    with pytest.raises(VocabxError, match="next_year model, which this version of transformers does not know"):
        require_loadable(tmp_path, "mine")
