"""Model folders as users have them."""

import json
import math
import shutil

import gguf
import peft
import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models
from transformers import AutoConfig, AutoModelForCausalLM

import vocabx
from tests import samples, tiny
from tests.families import edit
from vocabx import VocabxError
from vocabx.common.hub import weights_identity
from vocabx.config.sections.training import Finetune
from vocabx.config.settings import make_params
from vocabx.model.load import load_model, save_model
from vocabx.model.weights import weights_folder
from vocabx.operating import init
from vocabx.serving.gguf.file import export
from vocabx.tokenizer.base import Base, load_tokenizer
from vocabx.training.finetune import train
from vocabx.training.loss import token_losses
from vocabx.training.packing import Example, pack
from vocabx.training.resized import write_resized

IDS = torch.arange(5, 25)[None]
EXAMPLES = [Example([5, 6, 7], [8, 9]), Example([5, 6, 10], [11, 12, 13])]


def logits(folder):
    return AutoModelForCausalLM.from_pretrained(folder)(IDS).logits


@pytest.mark.parametrize("grown", [False, True])
def test_an_adapter_is_merged_into_its_base(grown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.write_model("llama3_1", tmp_path / "base")
    model = AutoModelForCausalLM.from_pretrained("base")
    if grown:
        model.resize_token_embeddings(model.config.vocab_size + 2)
    tuned = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False))
    adapter = tmp_path / "runs/adapter"
    tuned.save_pretrained(adapter, save_embedding_layers=grown)
    monkeypatch.chdir(adapter)
    assert Base(str(adapter)).tokens == Base(str(tmp_path / "base")).tokens
    assert torch.allclose(logits(weights_folder(str(adapter))), tuned(IDS).logits, atol=1e-4)
    before = weights_identity(str(adapter)), logits(weights_folder(str(adapter)))
    tiny.write_model("llama3_1", tmp_path / "base", initializer_range=0.1)
    assert weights_identity(str(adapter)) != before[0]
    assert not torch.allclose(logits(weights_folder(str(adapter))), before[1], atol=1e-2)


def test_an_adapter_is_exported_merged(tmp_path):
    base = AutoModelForCausalLM.from_pretrained(tiny.write_model("llama3_1", tmp_path / "base"))
    tuned = peft.get_peft_model(base, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False))
    tuned.save_pretrained(tmp_path / "adapter")
    reader = gguf.GGUFReader(export(tmp_path / "adapter", "f16", tmp_path))
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    wanted = tuned.merge_and_unload().model.layers[0].self_attn.v_proj.weight
    assert torch.allclose(torch.tensor(tensors["blk.0.attn_v.weight"]).float(), wanted, atol=1e-3)


def test_pickled_weights_are_read(tmp_path):
    wanted = logits(tiny.write_model("smollm2", tmp_path))
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    assert (weights_folder(str(tmp_path)) / "model.safetensors").is_file()
    assert torch.equal(logits(weights_folder(str(tmp_path))), wanted)


def test_a_saved_model_has_its_starts_own_configs(tmp_path):
    start = tiny.write_model("smollm2", tmp_path / "start")
    config = json.loads((start / "config.json").read_text())
    del config["rope_parameters"]
    config["rope_theta"] = 100_000
    (start / "config.json").write_text(json.dumps(config))
    generation = edit(start / "generation_config.json", do_sample=True, temperature=0.6, repetition_penalty=1.1)
    (tmp_path / "out").mkdir()
    save_model(load_model(start), start, generation["eos_token_id"], tmp_path / "out")
    saved = [json.loads((tmp_path / "out" / name).read_text()) for name in ("config.json", "generation_config.json")]
    assert saved[0] == config
    assert (saved[1]["temperature"], saved[1].get("repetition_penalty")) == (0, None)
    assert torch.equal(logits(tmp_path / "out"), logits(start))


def test_eager_attention_gives_the_same_loss(tmp_path):
    [row] = pack(EXAMPLES, 640)
    start = tiny.write_model("smollm2", tmp_path, initializer_range=0.3)
    wanted = token_losses(load_model(start), row)
    edit(start / "config.json", attn_implementation="eager")
    model = load_model(start)
    assert model.config._attn_implementation == "eager"
    assert torch.allclose(token_losses(model, row), wanted, rtol=0.03)


def with_vision(folder):
    text = AutoConfig.from_pretrained(tiny.write_model("gemma3", folder)).to_dict()
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = dict(zip(("boi_token_index", "eoi_token_index", "image_token_index"), (3, 6, 6), strict=True))
    config = AutoConfig.for_model("gemma3", text_config=text, vision_config=vision | {"image_size": 32}, **ids)
    config.mm_tokens_per_image = 4
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"processor_class": "Gemma3Processor"}')
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gemma3", "gpt2", "gpt_neox"])
def test_other_architectures_are_refitted_and_load_as_their_base_did(kind, built, tmp_path):
    start = with_vision(tmp_path / "a") if kind == "gemma3" else tiny.write_model("resaved", tmp_path / "a", kind=kind)
    for name in "bc":
        (tmp_path / name).mkdir()
    params = make_params({"resize.init": "ends", "finetune.objective": "distill"})
    write_resized(Base(str(start)), built(start, "tickets"), tmp_path / "b", params)
    model = load_model(tmp_path / "b")
    assert len(list(train(model, EXAMPLES, [20], Finetune(mode="lora", frozen_share=0.5)))) == 1
    save_model(model, tmp_path / "b", 2, tmp_path / "c")
    saved = AutoModelForCausalLM.from_pretrained(tmp_path / "c")
    assert type(saved) is type(load_model(start))
    assert torch.allclose(saved(IDS).logits, model.eval().float()(IDS).logits, atol=1e-4)
    assert saved(IDS).logits.shape[-1] == 64 * math.ceil(load_tokenizer(tmp_path / "c").get_vocab_size() / 64)
    assert {file.name for file in start.iterdir()} <= {file.name for file in (tmp_path / "c").iterdir()}


def test_a_nested_config_takes_the_defaults_of_its_kind(tmp_path):
    text = {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    (tiny.write_tokenizer("gemma3", tmp_path) / "config.json").write_text(json.dumps({"text_config": text}))
    assert (Base(str(tmp_path)).rows, round(Base(str(tmp_path)).head_share, 2)) == (262_208, 0.17)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, r"quantised \(awq\).*16-bit"),
        ({"model_type": "novel"}, "transformers does not know"),
        ({"vocab_size": 300}, r"log.jsonl, line 1: .*only 300 rows"),
        ({"max_position_embeddings": 400}, r"log.jsonl, line 21: .*only 400 positions"),
    ],
)
def test_init_says_what_can_be_known_before_training(change, message, tmp_path):
    edit(tiny.write_model("qwen3", tmp_path / "model") / "config.json", **change)
    log = samples.write_log(tmp_path / "log.jsonl", [*samples.tickets(20), samples.chat("? " * 500, "No.")])
    with pytest.raises(VocabxError, match=message):
        init.create(tmp_path / "project", log, str(tmp_path / "model"), {})
    assert not (tmp_path / "project").exists()


@pytest.mark.parametrize("model", [models.WordPiece({"a": 0}), models.Unigram([("a", 0.0)])])
def test_other_kinds_of_tokenizer_are_refused_by_name(model, tmp_path):
    Tokenizer(model).save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(VocabxError, match=type(model).__name__):
        Base(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3", "gemma3", "deepseek_v3", "llama2"])
def test_its_own_output_is_a_base(family, built, logs, tmp_path):
    first = shutil.copytree(built(tiny.write_tokenizer(family, tmp_path / "base"), "tickets"), tmp_path / "first")
    assert vocabx.build(logs["mixed"], model=first, out=tmp_path / "second").token_cut > 10
    text = next(iter(samples.tickets(1)))["messages"][-1]["content"]
    assert len(load_tokenizer(tmp_path / "second").encode(text)) <= len(load_tokenizer(first).encode(text)) + 2
